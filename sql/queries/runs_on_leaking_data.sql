-- The runs whose data holds evaluation items, or was never audited.
SELECT DISTINCT run, name AS dataset, coalesce(eval_set, 'not audited') AS eval_set, leaked, items
FROM internal.stage_revisions LEFT JOIN ledger_run_audits() USING (run, stage, revision, name)
WHERE leaked > 0 OR audit_id ISNULL ORDER BY ALL;
