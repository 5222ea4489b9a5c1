-- The published laws.
CREATE TABLE internal.published (name TEXT, form TEXT, constants JSON, source TEXT, params_kind TEXT, ranges JSON);

-- Every fit that was made; a name means its newest.
CREATE TABLE internal.fits (name TEXT, position BIGINT, time TIMESTAMP, fit JSON);

-- The predictions that were put on record.
CREATE TABLE internal.recorded (
  run TEXT, law TEXT, loss DOUBLE, loss_low DOUBLE, loss_high DOUBLE, params DOUBLE, tokens DOUBLE,
  before_run BOOLEAN, time TIMESTAMP, metric TEXT, curve STRUCT(step BIGINT, loss DOUBLE, low DOUBLE, high DOUBLE)[]
);

-- A row for each step of each forecast of a curve that `predict --run` put on record.
CREATE VIEW curve_forecasts AS SELECT
    run, -- The run.
    law, -- curve@STEP, with the last step that the forecast saw.
    metric, -- The loss that it is of.
    point.step AS step, -- A later step.
    point.loss AS loss, -- The forecast there.
    point.low AS low, -- The low end of its 90% interval.
    point.high AS high, -- The high end.
    time AS recorded_at -- When it was put on record, in UTC.
FROM (SELECT *, unnest(curve) AS point FROM internal.recorded);

-- A row for each fitted law.
CREATE VIEW fits AS SELECT
    name, -- The fit's name, which serves as a law.
    fit->>'method' AS method, -- How it was fitted; for the default, the form of its readable constants.
    fit->'constants' AS constants, -- Its constants.
    (fit->'runs')::TEXT[] AS runs, -- The runs that it was fitted on.
    (fit->>'backtest_error')::DOUBLE AS backtest_error, -- Its mean absolute relative error on the largest runs, fitted without them.
    fit->'intervals' AS intervals, -- A 90% interval for each constant.
    (fit->>'objective')::DOUBLE AS objective, -- The summed Huber loss, for a fit of losses.
    json_array_length(fit->'unidentified') = 0 AS identified, -- Whether the runs pin the constants down.
    time AS created_at, -- When it was made, in UTC.
    fit AS details, -- All that `fit --json` printed.
    coalesce(fit->>'metric', 'val_loss') AS metric, -- What it is of, by its name in `run_losses` or `run_accuracies`.
    json_keys(fit->'datasets') AS revisions -- Those that its runs trained on; NULL for a fit of the first release.
FROM internal.fits QUALIFY position = max(position) OVER (PARTITION BY name);

-- A row for each arm of a `fit --by`, other than its baseline.
CREATE VIEW comparisons AS SELECT
    name AS fit, -- The fit.
    found->>'arm' AS arm, -- The value of --by.
    found->>'baseline' AS baseline, -- The arm that it is compared with.
    (found->>'multiplier')::DOUBLE AS multiplier, -- The baseline's compute over the arm's, at equal loss; over 1 is better.
    (found->>'multiplier_low')::DOUBLE AS multiplier_low, -- The low end of its 90% interval.
    (found->>'multiplier_high')::DOUBLE AS multiplier_high, -- The high end.
    found->>'verdict' AS verdict, -- better, worse or undecided.
    (found->>'flops')::DOUBLE AS flops, -- The budget at which that holds: the middle of the runs'.
    found->>'trend' AS trend, -- shrinks or grows, if the runs show that the gap changes with scale.
    (found->>'unique_tokens')::BIGINT AS unique_tokens, -- The arm's D.
    (found->>'baseline_unique_tokens')::BIGINT AS baseline_unique_tokens, -- The baseline's D.
    (found->>'$.crossing.flops')::DOUBLE AS crossing_flops, -- The budget past which repeats are expected to reverse the order; NULL if none.
    found->>'statement' AS statement -- All that in words.
FROM (SELECT name, unnest((details->'comparisons')::JSON[]) AS found FROM fits);

-- A row for each law, published or fitted.
CREATE VIEW laws AS SELECT
    name, -- Its name.
    form, -- The family of its formula.
    constants, -- Its constants; for a default fit, those of its blend too.
    source, -- Its paper, or 'fit'.
    params_kind, -- The kind of N that it takes.
    ranges -- The least and the most of what it was fitted on.
FROM internal.published
UNION ALL
SELECT name, if(len(json_keys(details->'blend')) > 0, 'blend', details->>'form'),
  json_merge_patch(constants, coalesce(details->'blend', '{}')), 'fit', details->>'params_kind', details->'ranges' FROM fits;

-- The loss formulas. c is a law's constants, n parameters, t tokens processed and u the unique ones.
CREATE MACRO law_constant(c, name) AS json_extract_string(c, name)::DOUBLE;
CREATE MACRO parametric_form(c, n, t) AS law_constant(c, 'E')
  + law_constant(c, 'A') / n ** law_constant(c, 'alpha') + law_constant(c, 'B') / t ** law_constant(c, 'beta');
CREATE MACRO repeats_worth(fresh, total, half_life) AS
  fresh * (1 + half_life * (1 - exp(-greatest(total / fresh - 1, 0) / half_life)));
CREATE MACRO useful_params(c, u) AS u ** (law_constant(c, 'beta') / law_constant(c, 'alpha'))
  * (law_constant(c, 'alpha') * law_constant(c, 'A') / law_constant(c, 'beta') / law_constant(c, 'B')) ** (1 / law_constant(c, 'alpha'));
-- Each module of dataledger/scaling/forms adds its own case.
CREATE MACRO form_loss(form, c, n, t, u) AS CASE form
{forms}
END;

-- Any law's loss by its name, and the best-known ones by themselves.
CREATE MACRO law_loss(law, n, t, u := NULL) AS (
  SELECT form_loss(law_form, law_constants, n::DOUBLE, t::DOUBLE, u::DOUBLE)
  FROM (SELECT name AS law_name, form AS law_form, constants AS law_constants FROM laws) WHERE law_name = law
);
CREATE MACRO kaplan_loss(n, d) AS law_loss('kaplan', n, d);
CREATE MACRO chinchilla_loss(n, d) AS law_loss('chinchilla', n, d);
CREATE MACRO besiroglu_loss(n, d) AS law_loss('besiroglu', n, d);
CREATE MACRO muennighoff_loss(n, t, d) AS law_loss('muennighoff', n, t, u := d);

-- Each run's predicted loss by each law that gives one, with the run's N of the law's kind if known.
CREATE VIEW internal.computed AS
SELECT run, name AS law, source = 'fit' AS own,
  form_loss(form, constants, coalesce(if(laws.params_kind = 'total', params_total, NULL),
    if(laws.params_kind = 'non-embedding', params_non_embedding, NULL), params)::DOUBLE,
    processed_tokens::DOUBLE, unique_tokens::DOUBLE) AS loss
FROM internal.law_runs, laws WHERE params > 0 AND processed_tokens > 0 AND loss NOTNULL;

-- What is known of each run's data, weighted over its mixture; NULL unless known of all of it.
CREATE VIEW internal.run_data AS
SELECT run,
  if(count(duplicate_rate) = count(*), sum(weight * duplicate_rate), NULL) AS duplicate_rate,
  if(count(leaked_share) = count(*) OR max(leaked_share) > 0, max(leaked_share), NULL) AS leaked_share
FROM internal.run_revisions
JOIN (SELECT DISTINCT revision, duplicate_rate FROM internal.datasets) USING (revision)
LEFT JOIN (SELECT revision, max(leaked / items) AS leaked_share FROM audits WHERE split = 'train' GROUP BY revision) USING (revision)
GROUP BY run;

-- A row for each run and law.
CREATE VIEW predictions AS SELECT
    run, -- The run, which for a recorded prediction may not exist yet.
    law, -- The law. A published one's loss is on its own tokenizer and corpus, not the run's.
    coalesce(recorded.loss, computed.loss) AS predicted_loss, -- As recorded, else by the law today.
    CASE WHEN len(curve) > 0 AND status <> 'finished' THEN NULL WHEN fitted_metric NOTNULL OR len(curve) > 0 THEN other_loss ELSE val_loss END AS observed_loss, -- The run's last validation loss, or the --metric of the fit. For a forecast of a curve, NULL until the run ends.
    observed_loss - predicted_loss AS residual, -- Observed less predicted.
    epochs, -- The run's B×S / D.
    duplicate_rate, -- The share of duplicates removed from its data; NULL if not looked for.
    leaked_share, -- The largest share of an evaluation set that its data leaks; NULL if not audited.
    loss_low, -- The low end of a recorded prediction's 90% interval.
    loss_high, -- The high end.
    recorded.time AS recorded_at, -- When it was put on record, in UTC; NULL if it was not.
    before_run, -- Whether that was before the run began.
    coalesce(own, law IN (SELECT name FROM fits)) AS own_fit -- Whether the law is a fit of this ledger's.
FROM internal.computed FULL JOIN internal.recorded USING (run, law)
LEFT JOIN runs USING (run) LEFT JOIN internal.run_data USING (run)
LEFT JOIN (
  SELECT name AS law, coalesce(details->>'$.accuracy.loss_metric', metric) AS fitted_metric FROM fits WHERE fitted_metric NOT IN ('val_loss', 'train_loss')
) USING (law)
LEFT JOIN (SELECT run AS of_run, name AS of_metric, value AS other_loss FROM run_losses) ON of_run = run AND of_metric = coalesce(fitted_metric, recorded.metric);
