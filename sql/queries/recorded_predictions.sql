-- The predictions that were put on record, beside what the runs then measured.
SELECT run, law, predicted_loss, loss_low, loss_high, observed_loss, residual, before_run
FROM predictions WHERE recorded_at NOTNULL ORDER BY recorded_at;
