-- The runs that ended above their best validation loss.
SELECT run, best_step, steps, best_val_loss, val_loss, epochs FROM runs WHERE val_loss > best_val_loss ORDER BY val_loss - best_val_loss DESC;
