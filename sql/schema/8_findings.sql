-- What the checks of dataledger/findings found in each run's own record, and what they lacked.
CREATE TABLE internal.findings (run TEXT, position BIGINT, "check" TEXT, evidence TEXT, next_step TEXT, rests_on TEXT);
CREATE TABLE internal.unchecked (run TEXT, finding TEXT, needs TEXT);

-- Whether an audit is of a run's evaluation set. One outside the ledger is known by its file's path, name or stem.
CREATE MACRO ledger_is_of(audit, label, sha256) AS if(
  sha256 NOTNULL,
  coalesce(ends_with(label, '@' || audit.revision[:12] || ':' || audit.own_split), false) OR audit.eval_sha256 = sha256 OR audit.eval_set = label,
  label IN (audit.eval_set, parse_filename(audit.eval_set), split_part(parse_filename(audit.eval_set), '.', 1)) OR ends_with(label, '/' || audit.eval_set)
);

-- The findings that rest on audits and on deduplication. Those of an earlier stage hold for the run too.
CREATE MACRO ledger_data_findings() AS TABLE
WITH audited AS MATERIALIZED (FROM ledger_run_audits()),
used AS (
  SELECT run, stage, revision, name || '@' || revision[:12] AS ref, ref || if(run = stage, '', ', which its stage ' || stage || ' read,') AS subject
  FROM internal.stage_revisions
),
evaluated AS (
  SELECT run, eval_set AS label, max(eval_sha256) AS sha256
  FROM (SELECT run, eval_set, eval_sha256 FROM run_losses WHERE metric = 'val_loss' UNION SELECT run, eval_set, eval_sha256 FROM runs)
  WHERE eval_set NOTNULL GROUP BY ALL
)
SELECT run, 'unaudited_dataset' AS "check", subject || ' was never audited for leakage, not even against the run''s evaluation set.' AS evidence,
  'Run `dataledger audit ' || ref || '`.' AS next_step
FROM used ANTI JOIN (FROM audited WHERE found_in ISNULL) USING (run, revision)
UNION
SELECT run, 'leaking_dataset', subject || ' has leaked ' || string_agg(
    format('{:,} of {:,} items of {}', leaked, items, eval_set) || coalesce(' (found in ' || found_in || ')', ''), ', ' ORDER BY eval_set
  ) || '.', 'Train on the revision that `dataledger audit ' || ref || ' --drop-to NAME` makes.'
FROM used JOIN audited USING (run, stage, revision) WHERE leaked > 0 GROUP BY run, subject, ref
UNION
SELECT run, 'undeduplicated_dataset', subject || ' was not deduplicated, so D may be too high and the epochs too few.', 'Ingest it with --dedup near.'
FROM used SEMI JOIN (FROM internal.manifests WHERE dedup = 'off') USING (revision)
UNION
SELECT run, 'unaudited_eval_set', 'Its loss is measured on ' || label || ', which was never audited against ' || ref || '.',
  'Run `dataledger audit ' || ref || ' --against ' || if(sha256 NOTNULL, label, 'FILE') || '`.'
FROM used JOIN evaluated USING (run) JOIN audited audit USING (run, stage, revision)
GROUP BY run, ref, label, sha256 HAVING NOT bool_or(ledger_is_of(audit, label, sha256));

-- A row for each finding of `run check`.
CREATE VIEW run_findings AS SELECT
    run, -- The run.
    "check" AS finding, -- Its kind, such as replayed_data.
    evidence AS detail, -- What shows it.
    next_step, -- What to do.
    rests_on -- The paper whose constants it depends on, if any.
FROM (FROM internal.findings UNION ALL BY NAME FROM ledger_data_findings()) ORDER BY run, position NULLS LAST, "check", evidence;

-- A row for each run and accuracy: its last score.
CREATE VIEW run_accuracies AS SELECT
    run, -- The run.
    name, -- What `fit --metric` calls it, such as hellaswag_acc.
    task, -- The task.
    value, -- The score, from 0 to 1.
    step, -- The step that was scored; NULL for the run's end.
    chance, -- What a guess scores; NULL for a task that is not known.
    CASE WHEN leaked_share > 0 THEN 'leaked' WHEN in_part THEN 'partial' WHEN is_audited THEN 'clean' ELSE 'not checked' END AS leakage, -- What the audits of its data found, of evaluation sets that have the task in their names: leaked, partial, clean or not checked.
    leaked_share -- The largest share of such a set that its data leaks.
FROM internal.accuracies LEFT JOIN (
  SELECT run, scored.name, max(leaked / items) AS leaked_share, bool_or(partial > 0) AS in_part,
    count(DISTINCT revision) FILTER (found_in ISNULL) = any_value(revisions) AS is_audited
  FROM internal.accuracies scored JOIN ledger_run_audits() USING (run)
  JOIN (SELECT run, count(DISTINCT revision) AS revisions FROM internal.stage_revisions GROUP BY run) USING (run)
  WHERE regexp_matches(lower(eval_set), set_pattern) GROUP BY ALL
) USING (run, name);
