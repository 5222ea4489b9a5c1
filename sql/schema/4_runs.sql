-- A row for each run, as its newest record and its log have it.
CREATE TABLE runs (
    run TEXT, -- The run's name.
    revision TEXT, -- The revision it trained on; NULL for several --dataset (see run_datasets) or if unknown.
    tokenizer_revision TEXT, -- The SHA-256 of its tokenizer's file.
    params BIGINT, -- N.
    params_kind TEXT, -- Which N that is: total or non-embedding; NULL if a file did not say.
    batch_tokens BIGINT, -- B at the first step, as stated; else the measured median. Changes are the metric batch_tokens.
    steps BIGINT, -- S: as stated, else the largest step logged.
    processed_tokens BIGINT, -- The tokens that the model was given: as measured, else as logged, else B×S.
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
    export TEXT, -- The id of the export that it read, as in `exports`.
    processed_tokens_kind TEXT, -- measured (by run.saw), logged or declared.
    seen_unique_tokens BIGINT, -- The distinct tokens that it really read, estimated from a sample; NULL if not measured.
    seen_epochs DOUBLE, -- processed_tokens / seen_unique_tokens: how often it passed over what it read.
    parent_run TEXT, -- The run whose weights it began with.
    parent_step BIGINT, -- The parent's step of those weights.
    lineage_tokens BIGINT, -- Its own processed tokens, and those of the stages before it.
    lineage_flops DOUBLE -- The same of compute.
);

-- A row for each run and each stage of its lineage, of which the last is the run itself.
CREATE TABLE run_stages (
    run TEXT, -- The run.
    stage TEXT, -- The run that is this stage.
    position BIGINT, -- The stage's place, from 1.
    last_step BIGINT, -- The stage's last step that the lineage has.
    tokens BIGINT, -- Its tokens up to there.
    flops DOUBLE, -- Its compute up to there.
    share DOUBLE -- Those tokens' share of all that the stage processed.
);

-- A row for each measured run, and each part and split of which it read anything. Train parts are always there.
CREATE TABLE run_consumption (
    run TEXT, -- The run.
    part TEXT, -- The dataset's name, or that of the mixture's part; NULL for data that the run does not name.
    split TEXT, -- train, validation or test; other for such data.
    tokens BIGINT, -- The tokens that it read of this. A run's sum to its processed tokens.
    unique_tokens BIGINT, -- How many of those were distinct.
    passes DOUBLE -- tokens / unique_tokens.
);

-- A row for each run and dataset of its mixture.
CREATE TABLE run_datasets (
    run TEXT, -- The run.
    revision TEXT, -- The dataset's revision.
    weight DOUBLE, -- Its share of the processed tokens; a run's weights sum to 1.
    processed_tokens BIGINT, -- The tokens that were seen of it, else that share of the processed ones.
    unique_tokens BIGINT, -- Its own D.
    epochs DOUBLE, -- How often the run passed over it.
    name TEXT -- The dataset's name.
);

-- A row for each run, and each dataset that it or a stage before it trained on.
CREATE VIEW lineage_datasets AS SELECT
    run_stages.run AS run, -- The run.
    name, -- The dataset's name.
    revision, -- The dataset's revision.
    round(sum(processed_tokens * share))::BIGINT AS processed_tokens, -- Its tokens in all the stages.
    max(unique_tokens) AS unique_tokens, -- Its D.
    sum(processed_tokens * share) / nullif(max(unique_tokens), 0) AS epochs -- How often the lineage passed over it.
FROM run_stages JOIN run_datasets ON stage = run_datasets.run GROUP BY ALL;

-- Each run's N and tokens as a law takes them: with its lineage, and with the unique tokens that it really read.
CREATE VIEW internal.law_runs AS SELECT runs.* REPLACE (
  lineage_tokens AS processed_tokens, lineage_flops AS flops, law_unique AS unique_tokens, lineage_tokens / law_unique AS epochs
) FROM runs JOIN (
  SELECT run, if(parent_run ISNULL, coalesce(if(seen_epochs > 1.01, seen_unique_tokens, NULL), unique_tokens), of_lineage) AS law_unique
  FROM runs LEFT JOIN (SELECT run, sum(unique_tokens)::BIGINT AS of_lineage FROM lineage_datasets GROUP BY run) USING (run)
) USING (run);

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

-- Each run's last score on each task. The pattern finds the task in the name of an evaluation set.
CREATE TABLE internal.accuracies (run TEXT, name TEXT, task TEXT, value DOUBLE, step BIGINT, chance DOUBLE, set_pattern TEXT);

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
