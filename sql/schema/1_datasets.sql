-- The `internal` schema serves the relations below and may change between releases.
-- In it, `position` orders the journal's events.
CREATE SCHEMA internal;

-- Each manifest that the journal names. A revision has a second only if it was retired and made again.
CREATE TABLE internal.manifests (revision TEXT, file TEXT, position BIGINT, time TIMESTAMP, manifest JSON);

-- Each time a name was pointed at a revision.
CREATE TABLE internal.names (position BIGINT, time TIMESTAMP, name TEXT, revision TEXT);

-- Each time a manifest's shards were given up, or taken back.
CREATE TABLE internal.retirements (position BIGINT, kind TEXT, file TEXT);

-- The manifests whose shards are given up.
CREATE VIEW internal.retired AS SELECT file FROM internal.retirements GROUP BY file HAVING arg_max(kind, position) = 'retire';

-- The shards of every manifest.
CREATE TABLE internal.shards (revision TEXT, file TEXT, sha256 TEXT, split TEXT, rows BIGINT, bytes BIGINT, store TEXT, part TEXT, mask TEXT);

-- The inputs of every manifest.
CREATE TABLE internal.inputs (
  revision TEXT, file TEXT, uri TEXT, sha256 TEXT, size BIGINT, format TEXT, records BIGINT,
  collected_at TIMESTAMP, source TEXT, license TEXT, url TEXT, permission TEXT, hub_commit TEXT
);

-- What was said of an input after its revision was made. It holds for the revision's descendants too.
CREATE TABLE internal.provenance (position BIGINT, revision TEXT, sha256 TEXT, collected_at TIMESTAMP, permission TEXT);

-- A row for each event in the journal.
CREATE TABLE journal (
    number BIGINT, -- The record's number; the events of one change share it.
    time TIMESTAMP, -- When it was committed, in UTC.
    user TEXT, -- The login name that committed it.
    kind TEXT, -- What kind of event it is.
    summary TEXT, -- What the event is about.
    sha256 TEXT, -- The record's hash, which the next record holds.
    pulled_from TEXT -- The id of the ledger that first had it, if `pull` brought it; `time` and `user` are then that ledger's.
);

-- A row for each named revision.
CREATE TABLE datasets (
    name TEXT, -- The dataset's name.
    revision TEXT, -- The revision id, a SHA-256 over the recipe, the inputs and every row.
    parent TEXT, -- The revision that this one was appended to or derived from.
    is_latest BOOLEAN, -- Whether the bare name means this revision.
    created_at TIMESTAMP, -- When the revision first got this name, in UTC.
    documents BIGINT, -- Kept documents, over all splits.
    content_digest TEXT, -- A SHA-256 over the kept texts and their splits alone.
    manifest JSON, -- The whole manifest.
    dedup TEXT, -- near, exact or off.
    duplicate_rate DOUBLE, -- The share of filtered documents removed as duplicates; NULL if none were looked for.
    retired BOOLEAN -- Whether its shards were given up, or were not pulled.
);

-- A row for each input file of a revision.
CREATE VIEW inputs AS SELECT
    revision, -- The revision id.
    uri, -- Where the file was read from.
    sha256, -- The hash of its bytes; `documents.input` holds the first 16 digits.
    size, -- Its size in bytes, as stored.
    format, -- The reader that read it.
    records, -- Records read from it.
    coalesce(noted_collected_at, collected_at) AS collected_at, -- When it was collected, if that was given.
    source, -- The source given for records that name none.
    license, -- The licence given for records that name none.
    url, -- Where it was published, if that was given; the URL of records that name none.
    coalesce(noted_permission, permission) AS permission, -- The newest note on why it may be used, if one was given.
    hub_commit -- The commit of its repository, if it came from the Hugging Face hub.
FROM internal.inputs LEFT JOIN (
  WITH RECURSIVE notes AS (
    FROM internal.provenance
    UNION
    SELECT notes.* REPLACE (datasets.revision AS revision) FROM notes JOIN datasets ON parent = notes.revision
  )
  SELECT revision, sha256, arg_max(collected_at, position) AS noted_collected_at, arg_max(permission, position) AS noted_permission
  FROM notes GROUP BY ALL
) USING (revision, sha256)
WHERE file IN (SELECT arg_max(file, position) FROM internal.manifests GROUP BY revision);

-- A row for each step that --step or --preset ran to make a revision.
CREATE VIEW steps AS SELECT
    revision, -- The revision id.
    number, -- Its place in the chain, from 1.
    step->>'name' AS name, -- Its name.
    step->>'kind' AS kind, -- keep, score or rewrite.
    (step->>'documents_in')::BIGINT AS documents_in, -- The documents that it saw. For an append, of the new ones.
    (step->>'documents_out')::BIGINT AS documents_out, -- Those that it kept.
    (step->>'tokens_in')::BIGINT AS tokens_in, -- Their tokens before it, under the revision's first tokenizer.
    (step->>'tokens_out')::BIGINT AS tokens_out, -- And after it.
    step->'settings' AS settings, -- Its settings.
    step->'files' AS files, -- The SHA-256 of each file that it reads.
    step->>'source' AS source -- Its code, with the helpers and constants that it uses; NULL if it is built in.
FROM (
  SELECT revision, unnest(every) AS step, generate_subscripts(every, 1) AS number
  FROM (SELECT DISTINCT revision, (manifest->'steps')::JSON[] AS every FROM datasets)
);

-- A row for each shard of a revision that is not retired.
CREATE VIEW shards AS SELECT
    revision, -- The revision id.
    sha256, -- The hash of the file, which is shards/<sha256>.parquet.
    split, -- train, validation, test, or removed for a shard of removed records.
    rows, -- Its rows.
    bytes, -- Its size.
    store -- The folder or URI that holds shards/; NULL for the ledger folder.
FROM internal.shards
WHERE file NOT IN (FROM internal.retired);

-- A row for each revision, tokenizer and stage.
CREATE TABLE token_counts (
    revision TEXT, -- The revision id.
    tokenizer TEXT, -- The tokenizer's name.
    tokenizer_revision TEXT, -- The SHA-256 of the tokenizer's file.
    stage TEXT, -- raw, filtered, deduplicated, train, validation or test.
    documents BIGINT, -- Records at that stage.
    tokens BIGINT, -- Tokens of their text alone; train's is D. NULL if not measured.
    bytes BIGINT, -- UTF-8 bytes of their text.
    hub_commit TEXT -- The tokenizer's commit on the Hugging Face hub, if it came from there.
);

-- A row for each slice of a revision's kept documents, under each tokenizer.
CREATE TABLE composition (
    revision TEXT, -- The revision id.
    tokenizer TEXT, -- The tokenizer's name.
    tokenizer_revision TEXT, -- The SHA-256 of the tokenizer's file.
    split TEXT, -- train, validation or test.
    source TEXT, -- The source; NULL if unknown.
    language TEXT, -- The detected language; NULL if unknown.
    license TEXT, -- The licence; NULL if unknown.
    domain TEXT, -- The web host; (other) pools those past a revision's 1,000 largest or a shard's 2,000, so `documents` has the exact count of a small one.
    documents BIGINT, -- Documents in the slice.
    tokens BIGINT, -- Their tokens.
    bytes BIGINT -- Their UTF-8 bytes.
);

-- A row for each slice of a revision's removed records, under each tokenizer.
CREATE TABLE removals (
    revision TEXT, -- The revision id.
    tokenizer TEXT, -- The tokenizer's name.
    tokenizer_revision TEXT, -- The SHA-256 of the tokenizer's file.
    reason TEXT, -- As in `removed`; or a cut or `rewritten`, which take tokens and no documents.
    rule TEXT, -- The step or the quality rule, where that is the reason.
    source TEXT, -- The source; NULL if unknown.
    language TEXT, -- The detected language; NULL if unknown.
    license TEXT, -- The licence; NULL if unknown.
    documents BIGINT, -- Records in the slice.
    tokens BIGINT -- Their tokens; NULL where the text is not kept.
);

-- A row for each split and source of a revision that `spans` measured.
CREATE TABLE repeated_spans (
    revision TEXT, -- The revision id.
    tokenizer_revision TEXT, -- The SHA-256 of the tokenizer's file.
    "window" BIGINT, -- The words in a window. It is a keyword of SQL, so write it in double quotes.
    split TEXT, -- train, validation or test.
    source TEXT, -- The source; NULL if unknown.
    words BIGINT, -- Its words.
    repeated_words BIGINT, -- Those in a window that also stands at an earlier place.
    tokens BIGINT, -- Its tokens.
    repeated_tokens BIGINT -- The tokens of the repeated passages.
);

-- Each measure of a train split's repeated passages.
CREATE TABLE internal.spans (position BIGINT, revision TEXT, tokenizer_revision TEXT, is_usual BOOLEAN, repeated_tokens BIGINT);
