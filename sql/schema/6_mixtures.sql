-- A row for each named mixture. It is in `datasets` too.
CREATE VIEW mixtures AS SELECT
    name, -- The mixture's name.
    revision, -- Its revision id.
    1.0::DOUBLE AS weight, -- The sum of its parts' weights.
    (stored->>'$.mixture.tokens')::BIGINT AS tokens, -- The train tokens that it plans, repeats included.
    (stored->>'$.stages.train.tokens')::BIGINT AS unique_tokens, -- D, with each document counted once.
    tokens / unique_tokens AS epochs, -- The one over the other.
    stored->>'$.tokenizer.revision' AS tokenizer_revision, -- What counted them.
    (stored->>'$.mixture.max_epochs')::DOUBLE AS max_epochs, -- The cap on a part's epochs, if one was given.
    (stored->>'$.mixture.temperature')::DOUBLE AS temperature, -- The temperature, if one was given.
    is_latest -- Whether the bare name means this revision.
FROM internal.datasets WHERE (stored->>'$.mixture.tokens') NOTNULL;

-- A row for each part of each named mixture.
CREATE VIEW mixture_parts AS SELECT
    mixture, -- The mixture's name.
    mixture_revision, -- Its revision id.
    part->>'name' AS name, -- The part's name: its dataset's, with a number if that is there twice.
    part->>'revision' AS revision, -- Its dataset's revision.
    (part->>'weight')::DOUBLE AS weight, -- Its share of the mixture's tokens.
    (part->>'tokens')::BIGINT AS tokens, -- That share.
    (part->>'unique_tokens')::BIGINT AS unique_tokens, -- Its train tokens, less those that another part keeps.
    (part->>'epochs')::DOUBLE AS epochs, -- The one over the other.
    (part->>'shared_tokens')::BIGINT AS shared_tokens, -- The tokens of its documents that another part keeps, or keeps a near duplicate of.
    part->>'where' AS condition -- What slices the dataset; NULL if it is whole.
FROM (SELECT name AS mixture, revision AS mixture_revision, unnest((stored->'$.mixture.parts')::JSON[]) AS part FROM internal.datasets);

-- A row for each export.
CREATE TABLE exports (
    export_id TEXT, -- As in its dataledger.json, and in `runs.export`.
    revision TEXT, -- What was exported.
    name TEXT, -- By that name.
    path TEXT, -- The folder that was written.
    format TEXT, -- Its format.
    tokens BIGINT, -- Its tokens over all splits, separators included.
    context_length BIGINT, -- The length of its sequences, if it is packed.
    time TIMESTAMP, -- When, in UTC.
    user TEXT -- By whom.
);

-- A row for each takedown.
CREATE TABLE takedowns (
    time TIMESTAMP, -- When, in UTC.
    reason TEXT, -- Why, as it was given.
    documents BIGINT, -- The distinct texts that were erased, duplicates included.
    takedown_id TEXT, -- The `detail` of its rows in `removed`.
    user TEXT, -- By whom.
    condition_sha256 TEXT, -- The hash of the condition, which may itself quote the text.
    successors JSON, -- Each retired revision's successor; null if no document was left.
    runs TEXT[], -- The runs that trained on those revisions.
    exports TEXT[], -- The folders that they were exported to, which are not erased.
    domains TEXT[] -- Those of --domain, whose new pages are refused too.
);
