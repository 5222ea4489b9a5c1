-- A row for each revision, and each one that it takes documents from. Facts about documents follow these rows.
CREATE VIEW holdings AS SELECT DISTINCT
    revision, -- The revision that holds the documents.
    source_revision, -- Its parent, or the dataset of one of its parts.
    part, -- The part's name; NULL for a parent.
    weight, -- The part's share of the tokens.
    tokens -- That share, repeats included.
FROM (
  SELECT revision, parent AS source_revision, NULL AS part, NULL AS weight, NULL AS tokens FROM internal.manifests WHERE parent NOTNULL
  UNION ALL
  SELECT revision, part->>'revision', part->>'name', (part->>'weight')::DOUBLE, (part->>'tokens')::BIGINT
  FROM (SELECT revision, unnest((stored->'$.mixture.parts')::JSON[]) AS part FROM internal.manifests)
);

-- A row for each revision and signal: what its lineage's ingests found. A mixture has the sums of its parts' datasets.
CREATE VIEW opt_outs AS SELECT
    revision, -- The revision id.
    signal, -- noai, tdm_reservation or robots_txt.
    sum(removed + kept)::BIGINT AS documents, -- The pages that opt out by it; NULL if no record could be checked for it.
    sum(removed_tokens + kept_tokens)::BIGINT AS tokens, -- Their tokens, under the first tokenizer.
    sum(kept)::BIGINT AS kept_documents, -- Those of them that were only reported, and not removed.
    coalesce(sum(checked), 0)::BIGINT AS checked_documents -- The records for which the signal could be seen: pages with their markup, or with their site's file.
FROM (
  SELECT DISTINCT manifests.revision, coalesce(source_revision, manifests.revision) AS source
  FROM internal.manifests LEFT JOIN holdings ON holdings.revision = manifests.revision AND part NOTNULL
) CROSS JOIN unnest(['noai', 'tdm_reservation', 'robots_txt']) signals(signal) LEFT JOIN (
  SELECT source, unnest(found) FROM (
    SELECT revision AS source, unnest(from_json(arg_max(stored->'opt_outs', position), '[{"signal": "TEXT", "checked": "BIGINT",
      "removed": "BIGINT", "removed_tokens": "BIGINT", "kept": "BIGINT", "kept_tokens": "BIGINT"}]')) AS found
    FROM internal.manifests GROUP BY revision
  )
) USING (source, signal) GROUP BY ALL;

-- What is known of each revision's leaks: its own audits, and what was found in the documents that it holds.
-- A benchmark's leak is carried from `found_in` until a holder is itself audited against that benchmark.
CREATE VIEW internal.known_audits AS
WITH RECURSIVE carried AS (
  SELECT audit_id, eval_sha256, revision AS holder FROM internal.standing_audits
  WHERE own_split ISNULL AND leaked + partial + coalesce(paraphrase, 0) > 0
  UNION
  SELECT audit_id, eval_sha256, revision FROM carried JOIN holdings ON source_revision = holder
  ANTI JOIN internal.standing_audits USING (revision, eval_sha256)
)
SELECT *, NULL::TEXT AS found_in FROM internal.standing_audits
UNION ALL
SELECT standing_audits.* REPLACE (holder AS revision),
  (SELECT arg_min(name, position) FROM internal.names WHERE names.revision = standing_audits.revision) || '@' || revision[:12]
FROM carried JOIN internal.standing_audits USING (audit_id) WHERE holder <> revision;

-- The stored tables of the ids that each export drew from a mixture.
CREATE TABLE internal.exported_files (export_id TEXT, file TEXT);

-- Each generation of the catalogue replaces `ledger_exported_rows` with its own list of those files.
CREATE MACRO ledger_no_exported_rows() AS TABLE SELECT NULL::TEXT AS export, NULL::TEXT AS doc_id WHERE false;
CREATE MACRO ledger_exported_rows(dir) AS TABLE FROM ledger_no_exported_rows();

-- What each run, and each stage before it, trained on.
CREATE VIEW internal.stage_revisions AS
SELECT run_stages.run, stage, revision, name, export
FROM run_stages JOIN internal.run_revisions ON stage = run_revisions.run JOIN (SELECT run AS stage, export FROM runs) USING (stage);

-- What is known of the leaks of each run and its earlier stages. Of a mixture's own audit, only what its export drew counts.
CREATE MACRO ledger_run_audits() AS TABLE
WITH known AS (
  SELECT run, stage, name, known_audits.*, if(found_in ISNULL AND export IN (SELECT export_id FROM internal.exported_files), export, NULL) AS export
  FROM internal.stage_revisions JOIN internal.known_audits USING (revision)
), drawn AS (
  SELECT audit_id, export, count(*) FILTER (is_whole) AS leaked, count(*) FILTER (NOT is_whole) AS partial FROM (
    SELECT audit_id, export, item, bool_or(verdict = 'leaked') AS is_whole
    FROM leaks JOIN (SELECT DISTINCT audit_id, export FROM known WHERE export NOTNULL) USING (audit_id)
    SEMI JOIN ledger_exported_rows(getvariable('ledger_dir')::TEXT) USING (export, doc_id)
    WHERE verdict IN ('leaked', 'partial') GROUP BY ALL
  ) GROUP BY ALL
)
SELECT known.* REPLACE (
  if(export ISNULL, known.leaked, coalesce(drawn.leaked, 0)) AS leaked, if(export ISNULL, known.partial, coalesce(drawn.partial, 0)) AS partial,
  if(export ISNULL, clean, clean + known.leaked + known.partial - coalesce(drawn.leaked + drawn.partial, 0)) AS clean
) FROM known LEFT JOIN drawn USING (audit_id, export);

-- The train documents of each part of a mixture, and of each export that drew from one: once each, and with repeats.
CREATE TABLE internal.part_tallies (
  holder TEXT, tokenizer_revision TEXT, part TEXT, source TEXT, license TEXT,
  documents BIGINT, tokens BIGINT, written_documents BIGINT, written_tokens BIGINT
);

-- A row for each run, and each source and licence of the train documents that it, or a stage before it, could read.
CREATE VIEW run_holdings AS SELECT
    run_stages.run AS run, -- The run.
    stage, -- The run of its lineage that read them.
    part, -- The dataset's name, or that of the mixture's part.
    source, -- The source.
    license, -- The licence.
    round(held.tokens * drawn)::BIGINT AS unique_tokens, -- Its tokens, less separators. Exact for an export; else a part that is drawn in part counts in proportion.
    round(written_tokens * passes * share)::BIGINT AS processed_tokens -- Those with their repeats, in proportion to what the run processed of the part.
FROM (
  WITH used AS (
    SELECT run, name AS part, used.revision, used.unique_tokens, used.processed_tokens, tokenizer_revision, coalesce(special_tokens_per_doc, 0) AS separators,
      if(export IN (SELECT holder FROM internal.part_tallies), export, nullif(runs.revision, used.revision)) AS holder
    FROM run_datasets used JOIN runs USING (run)
  ), slices AS (
    SELECT used.*, source, license, documents, tokens, written_documents, written_tokens
    FROM used JOIN internal.part_tallies USING (holder, tokenizer_revision, part)
    UNION ALL
    SELECT used.*, source, license, sum(documents), sum(tokens), sum(documents), sum(tokens)
    FROM used JOIN composition USING (revision, tokenizer_revision)
    WHERE holder ISNULL AND split = 'train' GROUP BY ALL
  )
  SELECT *, unique_tokens / sum(tokens + documents * separators) OVER part AS drawn,
    processed_tokens / sum(written_tokens + written_documents * separators) OVER part AS passes
  FROM slices WINDOW part AS (PARTITION BY run, part)
) held JOIN run_stages ON stage = held.run;
