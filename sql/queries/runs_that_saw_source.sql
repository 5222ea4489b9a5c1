-- The runs that trained on a source, and the tokens of it that they processed.
SELECT run, sum(tokens)::BIGINT AS unique_tokens, sum(tokens * used.epochs)::BIGINT AS processed_tokens
FROM run_datasets used JOIN runs USING (run)
JOIN composition ON composition.revision = used.revision AND composition.tokenizer_revision = runs.tokenizer_revision
WHERE split = 'train' AND source = $source GROUP BY run ORDER BY run;
