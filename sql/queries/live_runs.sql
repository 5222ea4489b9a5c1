-- The runs that are training, or were cut off, and how far they have come.
SELECT run, status, steps, planned_steps, epochs, train_loss, val_loss FROM runs WHERE status IN ('running', 'interrupted') ORDER BY run;
