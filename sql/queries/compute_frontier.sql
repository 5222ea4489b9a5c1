-- The runs that no cheaper run beats, among those whose losses can be compared.
SELECT run, flops, params, processed_tokens, val_loss, eval_set FROM runs WHERE flops NOTNULL AND isfinite(val_loss)
QUALIFY val_loss = min(val_loss) OVER (PARTITION BY coalesce(tokenizer_revision, tokenizer), coalesce(eval_sha256, eval_set) ORDER BY flops)
ORDER BY eval_set, flops;
