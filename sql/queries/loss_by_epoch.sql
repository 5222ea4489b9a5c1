-- What each pass over the data did for a run's validation loss.
SELECT epoch, tokens, train_loss, val_loss, val_loss - lag(val_loss) OVER (ORDER BY epoch) AS change
FROM epochs WHERE run = $run ORDER BY epoch;
