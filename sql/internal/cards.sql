-- What `card` asks.

-- name: document_dates
SELECT min(collected_at)::DATE AS first, max(collected_at)::DATE AS last, countif(collected_at ISNULL)::BIGINT AS undated FROM (
  SELECT coalesce(collected_at, noted) AS collected_at
  FROM (SELECT ledger_date(meta) AS collected_at, input FROM documents WHERE revision = $revision) LEFT JOIN (
    SELECT input, max(collected_at) AS noted FROM inputs WHERE list_contains($revisions, revision) GROUP BY input
  ) USING (input)
);

-- name: input_dates
SELECT min(collected_at)::DATE AS first, max(collected_at)::DATE AS last, if(bool_and(collected_at NOTNULL), 0, NULL) AS undated
FROM inputs WHERE list_contains($revisions, revision) OR revision = $revision;

-- name: removed
-- A revision has the removed records of those that it was appended to, and a takedown's successor those of its parent.
-- So a lineage's are those of its last revision, and of each one from which a child was derived.
SELECT reason, sum(documents)::BIGINT AS documents, if(count(tokens) = count(*), sum(tokens), NULL)::BIGINT AS tokens
FROM removals SEMI JOIN (
  SELECT revision, stored->>'$.tokenizer.revision' AS tokenizer_revision FROM internal.manifests
  WHERE list_contains($revisions, revision) AND revision NOT IN (
    SELECT parent FROM internal.manifests WHERE list_contains($revisions, revision) AND parent NOTNULL
      AND ((stored->>'operation') = 'append' OR (stored->>'$.derivation.takedown') NOTNULL)
  )
) USING (revision, tokenizer_revision) GROUP BY reason ORDER BY documents DESC, reason;

-- name: takedowns
-- Those that erased documents of some revisions, and those of a domain, which stand for the whole ledger.
SELECT count(*) AS requests, coalesce(sum(len(domains)), 0)::BIGINT AS domains FROM takedowns
WHERE len(domains) > 0 OR list_has_any(json_keys(successors), $revisions::TEXT[]);

-- name: stages
SELECT stage, run_stages.tokens, params, if(stage IN (SELECT run FROM run_datasets), dataset, NULL) AS dataset
FROM run_stages JOIN runs ON runs.run = stage WHERE run_stages.run = $run ORDER BY position;

-- name: revisions
SELECT used.revision, arg_min(name, position) AS name, arg_max(tokenizer_revision, position) AS tokenizer
FROM internal.stage_revisions used JOIN run_stages USING (run, stage) JOIN runs ON runs.run = stage
WHERE used.run = $run GROUP BY ALL ORDER BY min(position), name;

-- name: holdings
SELECT source, license, sum(processed_tokens)::BIGINT AS processed_tokens FROM run_holdings WHERE run = $run
GROUP BY ALL ORDER BY processed_tokens DESC, source, license;

-- name: domains
-- The largest tenth of the second-level domains in train, by words, with how many there are.
WITH hosts AS (
  SELECT DISTINCT doc_id, rtrim(domain, '.') AS host, words FROM documents WHERE list_contains($held::TEXT[], revision) AND split = 'train'
  UNION ALL
  SELECT NULL, domain, tokens FROM composition WHERE list_contains($others::TEXT[], revision) AND split = 'train'
), sites AS (
  SELECT regexp_extract(host, '[^.]+\.(?:(?:co|com|org|net|ac|gov|edu|ne|or|go|gob)\.[a-z]{2}|[^.0-9][^.]*)$') AS site, sum(words) AS size
  FROM hosts WHERE site <> '' GROUP BY site
)
SELECT site, count(*) OVER () AS every FROM sites
QUALIFY row_number() OVER (ORDER BY size DESC, site) <= ceil(every / 10) ORDER BY size DESC, site;
