-- Every run on any revision of a dataset.
SELECT run, used.revision[:12] AS revision, weight, used.epochs, params, val_loss
FROM run_datasets used JOIN runs USING (run)
WHERE used.revision IN (SELECT revision FROM datasets WHERE name = $dataset) ORDER BY run;
