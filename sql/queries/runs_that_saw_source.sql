-- The runs that trained on a source, and the tokens of it that they processed.
SELECT run, sum(unique_tokens)::BIGINT AS unique_tokens, sum(processed_tokens)::BIGINT AS processed_tokens
FROM run_holdings WHERE source = $source GROUP BY run ORDER BY run;
