-- How much the validation loss varies between runs that differ in their seed.
SELECT dataset, params, processed_tokens, count(*) AS runs, avg(val_loss) AS mean_loss, stddev(val_loss) AS deviation
FROM runs WHERE isfinite(val_loss) GROUP BY dataset, revision, params, processed_tokens, batch_tokens, learning_rate, eval_set
HAVING count(DISTINCT seed) > 1 ORDER BY ALL;
