-- The runs that trained on a source, in any stage, and the tokens of it that they processed.
SELECT run, sum(unique_tokens)::BIGINT AS unique_tokens, sum(processed_tokens)::BIGINT AS processed_tokens FROM (
  SELECT run, max(unique_tokens) AS unique_tokens, sum(processed_tokens) AS processed_tokens
  FROM run_holdings WHERE source = $source GROUP BY run, part, license
) GROUP BY run ORDER BY run;
