-- A row for each run, as its newest record and its log have it.
CREATE TABLE runs (
    run TEXT, -- The run's name.
    revision TEXT, -- The revision it trained on; NULL for several --dataset (see run_datasets) or if unknown.
    tokenizer_revision TEXT, -- The SHA-256 of its tokenizer's file.
    params BIGINT, -- N.
    params_kind TEXT, -- Which N that is: total or non-embedding; NULL if a file did not say.
    batch_tokens BIGINT, -- B at the first step; changes are the metric batch_tokens.
    steps BIGINT, -- S: as stated, else the largest step logged.
    processed_tokens BIGINT, -- B×S, summed over any changes of B; else as stated.
    unique_tokens BIGINT, -- D: the train splits' tokens, with the run's special tokens.
    unique_tokens_kind TEXT, -- measured, not_deduplicated (also a mixture that overlaps) or declared.
    epochs DOUBLE, -- B×S / D.
    flops DOUBLE, -- 6·N·B·S.
    pf_days DOUBLE, -- The same in units of 8.64e19.
    train_loss DOUBLE, -- The last train loss, in nats a token.
    val_loss DOUBLE, -- The last validation loss.
    test_loss DOUBLE, -- The last test loss.
    eval_set TEXT, -- What val_loss was measured on.
    seed BIGINT, -- The random seed.
    status TEXT, -- planned, running, interrupted, failed or finished.
    config JSON, -- Every other setting, and a table's extra columns.
    dataset TEXT, -- The names of its datasets.
    tokenizer TEXT, -- Its tokenizer's name.
    special_tokens_per_doc BIGINT, -- Tokens that the trainer adds to each document.
    params_total BIGINT, -- N with embeddings, where known.
    params_non_embedding BIGINT, -- N without them, where known.
    planned_steps BIGINT, -- The steps it set out to take.
    context_length BIGINT, -- Tokens in a sequence.
    architecture JSON, -- The model's shape: n_layer, d_model and so on.
    optimizer TEXT, -- The optimizer.
    learning_rate DOUBLE, -- The peak learning rate.
    lr_schedule TEXT, -- The learning-rate schedule.
    regularization TEXT, -- Weight decay, dropout and the like.
    model_revision TEXT, -- The model's version.
    code_revision TEXT, -- The training code's version.
    config_sha256 TEXT, -- The hash of the config file that was given, else of `config`.
    eval_sha256 TEXT, -- The hash of that split's texts, as in `audits`. In runs of the first release, of its shards.
    test_set TEXT, -- What test_loss was measured on.
    best_val_loss DOUBLE, -- The lowest validation loss logged.
    best_step BIGINT, -- The step of that loss.
    bits_per_byte DOUBLE, -- val_loss in bits a byte; needs an eval_set in the ledger.
    train_bits_per_byte DOUBLE, -- train_loss in bits a byte.
    tokens_per_param DOUBLE, -- B×S / N.
    tokens_per_second DOUBLE, -- B×S / seconds.
    seconds DOUBLE, -- Wall-clock time, over all attempts.
    hardware TEXT, -- What it ran on.
    origin TEXT, -- The file it was imported from.
    novel_tokens BIGINT, -- D less the tokens of repeated passages; NULL until `spans` has measured all its datasets.
    novel_epochs DOUBLE, -- B×S / novel_tokens.
    export TEXT -- The id of the export that it read, as in `exports`.
);

-- A row for each run and dataset of its mixture.
CREATE TABLE run_datasets (
    run TEXT, -- The run.
    revision TEXT, -- The dataset's revision.
    weight DOUBLE, -- Its share of the processed tokens; a run's weights sum to 1.
    processed_tokens BIGINT, -- That share of B×S.
    unique_tokens BIGINT, -- Its own D.
    epochs DOUBLE, -- How often the run passed over it.
    name TEXT -- The dataset's name.
);

-- What each run trained on, with a mixture that `mix` made as one revision.
CREATE VIEW internal.run_revisions AS
SELECT run, revision, dataset AS name, 1 AS weight, unique_tokens FROM runs WHERE revision NOTNULL
UNION ALL
SELECT run, revision, name, weight, unique_tokens FROM run_datasets ANTI JOIN (SELECT run FROM runs WHERE revision NOTNULL) USING (run);

-- A row for each run, evaluation set and metric: its last value.
CREATE TABLE run_losses (
    run TEXT, -- The run.
    eval_set TEXT, -- What it was measured on; NULL for the train loss, or if the run does not say.
    metric TEXT, -- train_loss, val_loss or test_loss in nats a token, or bits_per_byte.
    value DOUBLE, -- The value.
    name TEXT, -- What `fit --metric` calls it: a column of `runs`, or the name that it was given or logged under.
    eval_sha256 TEXT -- The hash of the set's texts, if it is in the ledger.
);

-- A row for each run and pass over its data.
CREATE TABLE epochs (
    run TEXT, -- The run.
    epoch BIGINT, -- The pass, from 1.
    first_step BIGINT, -- Its first step, from 1. A step that straddles two epochs is the later one's.
    last_step BIGINT, -- Its last step.
    tokens BIGINT, -- Tokens processed in it; a run's sum to B×S.
    complete BOOLEAN, -- Whether that is all of D.
    train_loss DOUBLE, -- The mean of the train losses logged in it.
    val_loss DOUBLE -- The last validation loss logged in it.
);

-- A row for each logged value.
CREATE TABLE metrics (
    run TEXT, -- The run.
    step BIGINT, -- The step.
    name TEXT, -- train_loss, val_loss, test_loss, grad_norm, lr, tokens, or any other name.
    value DOUBLE -- The value; NaN is kept.
);

-- A row for each checkpoint that a run recorded.
CREATE TABLE checkpoints (
    run TEXT, -- The run.
    step BIGINT, -- The step, if given.
    path TEXT, -- Where it was.
    sha256 TEXT -- The hash of the file; for a folder, of its files' names and hashes.
);

-- A row for each record of a run: a correction adds one, and none is changed.
CREATE TABLE run_history (
    run TEXT, -- The run.
    number BIGINT, -- The journal record.
    time TIMESTAMP, -- When it was committed, in UTC.
    user TEXT, -- By whom.
    facts JSON -- All that it stated.
);

-- A row for each run that `run archive` hides from the other relations.
CREATE VIEW archived_runs AS SELECT
    run, -- The run.
    time, -- When it was archived, in UTC.
    user, -- By whom.
    facts -- All that is stated of it.
FROM run_history QUALIFY rowid = max(rowid) OVER (PARTITION BY run) AND (facts->>'archived')::BOOLEAN;
