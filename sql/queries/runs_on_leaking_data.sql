-- The runs whose data holds evaluation items, or was never audited.
SELECT run, name AS dataset, coalesce(eval_set, 'not audited') AS eval_set, leaked, items
FROM internal.run_revisions used LEFT JOIN ledger_run_audits() USING (run, revision, name)
WHERE leaked > 0 OR audit_id ISNULL ORDER BY ALL;
