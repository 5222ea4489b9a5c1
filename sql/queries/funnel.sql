-- Documents and tokens at each stage of each dataset's latest revision.
SELECT name, tokenizer, stage, token_counts.documents, tokens
FROM datasets JOIN token_counts USING (revision) WHERE is_latest
ORDER BY name, tokenizer, list_position(['raw', 'filtered', 'deduplicated', 'train', 'validation', 'test'], stage);
