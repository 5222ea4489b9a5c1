-- The tokens that a run processed under each licence.
SELECT license, sum(processed_tokens)::BIGINT AS processed_tokens
FROM run_holdings WHERE run = $run GROUP BY license ORDER BY 2 DESC;
