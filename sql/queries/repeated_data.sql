-- The runs that passed over a dataset more than once.
SELECT run, name AS dataset, unique_tokens, processed_tokens, epochs FROM run_datasets WHERE epochs > 1 ORDER BY epochs DESC;
