-- What `show` and `why` ask.

-- name: removed
SELECT reason, rule, sum(documents)::BIGINT AS documents, sum(tokens)::BIGINT AS tokens
FROM removals WHERE revision = $revision AND tokenizer_revision = $tokenizer
GROUP BY ALL ORDER BY documents DESC, reason, rule;

-- name: depleted
-- The sources that lost more than half of their documents or of their tokens.
WITH every AS (
  SELECT source, NULL AS reason, documents, tokens FROM composition WHERE revision = $revision AND tokenizer_revision = $tokenizer
  UNION ALL
  SELECT source, reason, documents, tokens FROM removals WHERE revision = $revision AND tokenizer_revision = $tokenizer
),
by_reason AS (SELECT source, reason, sum(documents) AS n, sum(tokens) AS t FROM every GROUP BY ALL)
SELECT source, sum(n)::BIGINT AS records,
  sum(n) FILTER (reason NOTNULL) / sum(n) AS lost_documents,
  sum(t) FILTER (reason NOTNULL) / nullif(sum(t), 0) AS lost_tokens,
  arg_max(reason, n) AS main_reason
FROM by_reason GROUP BY source HAVING lost_documents > 0.5 OR lost_tokens > 0.5 ORDER BY records DESC, source;

-- name: composition
SELECT facet, value, sum(documents)::BIGINT AS documents, sum(tokens)::BIGINT AS tokens,
  sum(bytes) / nullif(sum(tokens), 0) AS bytes_per_token
FROM composition, (VALUES ('source', source), ('language', language), ('license', license), ('domain', domain)) AS facets(facet, value)
WHERE revision = $revision AND tokenizer_revision = $tokenizer
GROUP BY facet, value ORDER BY facet DESC, tokens DESC, value;

-- name: why
SELECT revision, 'kept' AS fate, doc_id, source_id, source, split, text
FROM documents WHERE revision = $revision AND (source_id = $id OR starts_with(doc_id, $prefix))
UNION ALL BY NAME
SELECT revision, reason AS fate, doc_id, source_id, source, detail, kept_doc_id, kept_source_id, similarity, text
FROM removed WHERE revision = $revision AND (source_id = $id OR starts_with(doc_id, $prefix))
ORDER BY split NULLS LAST, source_id LIMIT 20;

-- name: texts
-- A kept document that was cut is given as it was read, since that is what its duplicates matched.
SELECT doc_id, coalesce(uncut.text, documents.text) AS text FROM documents LEFT JOIN (
  SELECT kept_doc_id AS doc_id, text FROM ledger_removed_rows(NULL::TEXT) WHERE revision = $revision AND reason = 'span_duplicate'
) uncut USING (doc_id) WHERE revision = $revision AND list_contains($ids, doc_id);

-- name: cuts
SELECT words, kept_doc_id, kept.source_id AS kept_source_id, cut.text
FROM (FROM removed_spans WHERE revision = $revision AND source_id = $source_id) cut
LEFT JOIN (SELECT doc_id AS kept_doc_id, min(source_id) AS source_id FROM documents WHERE revision = $revision GROUP BY ALL) kept USING (kept_doc_id)
ORDER BY start;

-- name: datasets
-- D is given under the tokenizer that each revision was first counted with.
SELECT name, revision, parent, is_latest, retired, created_at, datasets.documents, duplicate_rate,
  tokens AS unique_tokens, tokenizer, tokenizer_revision
FROM internal.datasets JOIN token_counts USING (revision)
WHERE stage = 'train' AND tokenizer_revision = (stored->>'$.tokenizer.revision')
ORDER BY name, created_at;

-- name: inputs
SELECT input, count(*) AS documents FROM documents WHERE revision = $revision GROUP BY input;

-- name: lengths
SELECT min(words) AS least, approx_quantile(words, [0.1, 0.5, 0.9, 0.99]) AS quantiles, max(words) AS most
FROM documents WHERE revision = $revision;

-- name: changes
-- Documents by their split before and after; NULL where a revision lacks them.
WITH side AS NOT MATERIALIZED (
  SELECT revision, doc_id, split, row_number() OVER (PARTITION BY revision, doc_id ORDER BY split) AS copy
  FROM documents WHERE revision IN ($old, $new)
)
SELECT a.split AS old, b.split AS new, count(*) AS documents
FROM (FROM side WHERE revision = $old) a FULL JOIN (FROM side WHERE revision = $new) b USING (doc_id, copy) GROUP BY ALL;

-- name: rewrites
SELECT steps, before FROM rewrites WHERE revision = $revision AND source_id = $source_id;

-- name: opt_outs
FROM opt_outs WHERE revision = $revision ORDER BY signal;

-- name: clusters
-- An append's manifest has only the duplicates that it found itself.
SELECT kept_doc_id, min(kept_source_id) AS kept_source_id, count(*) AS removed FROM removed
WHERE revision = $revision AND reason IN ('exact_duplicate', 'near_duplicate') AND kept_doc_id NOTNULL
GROUP BY kept_doc_id ORDER BY removed DESC, kept_doc_id LIMIT 10;
