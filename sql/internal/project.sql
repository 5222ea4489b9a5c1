-- Statements that turn journal events into catalogue rows.

-- name: tally
-- The pool is far wider than that of `composition`, which ranks the domains of several files.
INSERT INTO internal.tallies
WITH largest AS (
  SELECT domain FROM stored WHERE fate IN ('train', 'validation', 'test') AND domain NOTNULL
  GROUP BY domain ORDER BY sum(tokens) DESC, domain LIMIT 20000
)
SELECT $file, fate, rule, source, language, license,
  CASE WHEN fate NOT IN ('train', 'validation', 'test') THEN NULL WHEN domain ISNULL OR domain IN (FROM largest) THEN domain ELSE '(other)' END AS pooled,
  sum(documents), sum(tokens), sum(bytes)
FROM stored GROUP BY fate, rule, source, language, license, pooled;

-- name: versions_of
SELECT list, history, version FROM internal.lists WHERE file = ?;

-- name: latest
SELECT (SELECT max(version) FROM internal.lists WHERE history = $1),
  coalesce(list(place ORDER BY place) FILTER (place NOT IN (SELECT place FROM internal.item_ends WHERE history = $1)), []), count(*)
FROM internal.items WHERE history = $1;

-- name: named
DELETE FROM internal.named;
INSERT INTO internal.named
WITH named AS (SELECT name, revision, min(time) AS created_at, max(position) AS last FROM internal.names GROUP BY ALL),
newest AS (SELECT revision, max(position) AS position, arg_max(file, position) AS file FROM internal.manifests GROUP BY revision)
SELECT name, revision, last = max(last) OVER (PARTITION BY name), created_at, position, file IN (FROM internal.retired)
FROM named JOIN newest USING (revision) ORDER BY created_at;
DELETE FROM internal.registered;
INSERT INTO internal.registered SELECT DISTINCT sha256 FROM internal.history_shards WHERE is_registered;
DELETE FROM internal.stores;
INSERT INTO internal.stores SELECT DISTINCT store FROM internal.history_shards WHERE store NOTNULL;

-- name: held_versions
SELECT history, version, revision FROM internal.manifests JOIN internal.lists USING (file)
WHERE list = 'shards' AND file NOT IN (FROM internal.retired) GROUP BY ALL ORDER BY min(position);

-- name: history_shards
-- Shards of one format have the same columns. Those of formats 1 and 2 do not state theirs.
SELECT history, valid_from, valid_to, sha256, split, store, part, mask, is_registered, coalesce(format_version, 2 - (sha256 IN (
  SELECT sha256 FROM internal.history_shards WHERE valid_from = 0 AND history IN (
    SELECT history FROM internal.lists JOIN internal.manifests USING (file) WHERE format_version = 1
  )
))::INT) FROM internal.history_shards ORDER BY place;

-- name: uncompared
SELECT run FROM runs WHERE processed_tokens_kind = 'measured' AND seen_unique_tokens ISNULL;

-- name: stale_runs
CREATE TEMP TABLE stale AS SELECT unnest(?::TEXT[]) AS run;

-- name: forget_runs
DELETE FROM runs WHERE run IN (FROM stale);
DELETE FROM run_datasets WHERE run IN (FROM stale);
DELETE FROM run_losses WHERE run IN (FROM stale);
DELETE FROM internal.accuracies WHERE run IN (FROM stale);
DELETE FROM epochs WHERE run IN (FROM stale);
DELETE FROM metrics WHERE run IN (FROM stale);
DELETE FROM checkpoints WHERE run IN (FROM stale);
DELETE FROM run_stages WHERE run IN (FROM stale);
DELETE FROM run_consumption WHERE run IN (FROM stale);
DELETE FROM internal.findings WHERE run IN (FROM stale);
DELETE FROM internal.unchecked WHERE run IN (FROM stale);
DROP TABLE stale;

-- name: novel_tokens
-- By the usual window if that was measured, else by the newest.
UPDATE runs SET novel_tokens = novel, novel_epochs = processed_tokens / nullif(novel, 0) FROM (
  SELECT run, sum(unique_tokens - repeated_tokens) AS novel
  FROM internal.run_revisions JOIN (SELECT run, tokenizer_revision FROM runs) USING (run)
  LEFT JOIN (
    SELECT revision, tokenizer_revision, arg_max(repeated_tokens, (is_usual, position)) AS repeated_tokens FROM internal.spans GROUP BY ALL
  ) USING (revision, tokenizer_revision)
  GROUP BY run HAVING count(repeated_tokens) = count(*)
) measured WHERE measured.run = runs.run;

-- name: part_tally
INSERT INTO internal.part_tallies
SELECT $holder, $tokenizer, part, source, license, sum(documents), sum(tokens), sum(written_documents), sum(written_tokens)
FROM stored GROUP BY ALL;

-- name: forget_part_tally
DELETE FROM internal.part_tallies WHERE holder = $holder AND tokenizer_revision = $tokenizer;

-- name: registered_field
-- The list gives the function's result a name, so that it is called once.
CREATE OR REPLACE TEMP MACRO ledger_registered(field, filename, input, place, doc_id) AS [
  if(found.fault ISNULL, found.value, error(found.fault)) FOR found IN [{function}(field, filename[-72:-9], input, place, doc_id)]
][1];
