-- The tokens that a run processed under each licence.
SELECT license, sum(tokens * used.epochs)::BIGINT AS processed_tokens
FROM run_datasets used JOIN runs USING (run)
JOIN composition ON composition.revision = used.revision AND composition.tokenizer_revision = runs.tokenizer_revision
WHERE split = 'train' AND run = $run GROUP BY license ORDER BY processed_tokens DESC;
