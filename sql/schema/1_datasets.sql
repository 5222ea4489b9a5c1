-- The `internal` schema serves the relations below and may change between releases.
-- In it, `position` orders the journal's events.
CREATE SCHEMA internal;

-- Each manifest that the journal names, as it is stored. A revision has a second only if it was retired and made again.
CREATE TABLE internal.manifests (
  revision TEXT, file TEXT, position BIGINT, time TIMESTAMP, stored JSON, is_whole BOOLEAN, format_version BIGINT,
  parent TEXT, documents BIGINT, content_digest TEXT, dedup TEXT, duplicate_rate DOUBLE
);

-- Each time a name was pointed at a revision.
CREATE TABLE internal.names (position BIGINT, time TIMESTAMP, name TEXT, revision TEXT);

-- Each time a manifest's shards were given up, or taken back.
CREATE TABLE internal.retirements (position BIGINT, kind TEXT, file TEXT);

-- The manifests whose shards are given up.
CREATE VIEW internal.retired AS SELECT file FROM internal.retirements GROUP BY file HAVING arg_max(kind, position) = 'retire';

-- Each long list of each manifest, as a version of a history: see dataledger/store/catalogue/list_history.py.
CREATE TABLE internal.lists (file TEXT, list TEXT, history TEXT, version BIGINT);
CREATE TABLE internal.items (list TEXT, history TEXT, place BIGINT, valid_from BIGINT, item JSON);
CREATE TABLE internal.item_ends (history TEXT, place BIGINT, valid_to BIGINT);

-- Each item of a history, with the first version that no longer holds it.
CREATE VIEW internal.valid_items AS SELECT items.*, coalesce(valid_to, 1 << 30) AS valid_to FROM internal.items LEFT JOIN internal.item_ends USING (history, place);

-- The shards of every history.
CREATE VIEW internal.history_shards AS SELECT history, place, valid_from, valid_to, json_exists(item, '$.files') AS is_registered, unnest(from_json(item,
  '{"sha256": "TEXT", "split": "TEXT", "rows": "BIGINT", "bytes": "BIGINT", "store": "TEXT", "part": "TEXT", "mask": "TEXT",
    "format_version": "INT"}'
)) FROM internal.valid_items WHERE list = 'shards';

-- The shards of every manifest.
CREATE VIEW internal.shards AS SELECT revision, file, history_shards.*
FROM (SELECT DISTINCT revision, file FROM internal.manifests) JOIN internal.lists USING (file)
JOIN internal.history_shards ON lists.history = history_shards.history AND valid_from <= version AND version < valid_to;

-- Each shard whose text lies in the user's files.
CREATE TABLE internal.registered (sha256 TEXT);

-- Each --store that has had a shard.
CREATE TABLE internal.stores (store TEXT);

-- The inputs of every manifest.
CREATE VIEW internal.inputs AS SELECT revision, file, own.*
FROM (SELECT DISTINCT revision, file FROM internal.manifests) JOIN internal.lists USING (file) JOIN (
  SELECT history, place, valid_from, valid_to, unnest(from_json(item, '{
    "uri": "TEXT", "sha256": "TEXT", "size": "BIGINT", "format": "TEXT", "records": "BIGINT", "collected_at": "TEXT",
    "source": "TEXT", "license": "TEXT", "url": "TEXT", "permission": "TEXT", "hub_commit": "TEXT",
    "own_split": "TEXT", "reading_label": "TEXT"
  }')) FROM internal.valid_items WHERE list = 'inputs'
) own ON lists.history = own.history AND valid_from <= version AND version < valid_to;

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

-- Each named revision.
CREATE TABLE internal.named (name TEXT, revision TEXT, is_latest BOOLEAN, created_at TIMESTAMP, position BIGINT, retired BOOLEAN);

-- As `datasets`, with each manifest as it is stored.
CREATE VIEW internal.datasets AS FROM internal.named JOIN internal.manifests USING (revision, position);

-- A row for each named revision.
CREATE VIEW datasets AS SELECT
    name, -- The dataset's name.
    revision, -- The revision id, a SHA-256 over the recipe, the inputs and every row.
    parent, -- The revision that this one was appended to or derived from.
    is_latest, -- Whether the bare name means this revision.
    created_at, -- When the revision first got this name, in UTC.
    documents, -- Kept documents, over all splits.
    content_digest, -- A SHA-256 over the kept texts and their splits alone.
    if(is_whole, stored, json_merge_patch(stored, '{"base": null}', coalesce(lists, '{}'))) AS manifest, -- The whole manifest.
    dedup, -- near, exact or off.
    duplicate_rate, -- The share of filtered documents removed as duplicates; NULL if none were looked for.
    retired, -- Whether its shards were given up, or were not pulled.
    coalesce((stored->>'$.recipe.in_place')::BOOLEAN, false) AS registered -- Whether its documents lie in your own files, with their duplicates.
FROM internal.datasets LEFT JOIN (
  SELECT file, json_group_object(list, items) AS lists FROM (
    SELECT file, lists.list, to_json(list(item ORDER BY place)) AS items
    FROM internal.lists JOIN internal.valid_items ON lists.history = valid_items.history AND valid_from <= version AND version < valid_to
    WHERE file IN (SELECT file FROM internal.manifests WHERE NOT is_whole) GROUP BY ALL
  ) GROUP BY file
) USING (file) ORDER BY created_at;

-- A row for each input file of a revision.
CREATE VIEW inputs AS SELECT
    revision, -- The revision id.
    uri, -- Where the file was read from.
    sha256, -- The hash of its bytes.
    size, -- Its size in bytes, as stored.
    format, -- The reader that read it.
    records, -- Records read from it.
    coalesce(noted_collected_at, collected_at::TIMESTAMP) AS collected_at, -- When it was collected, if that was given.
    source, -- The source given for records that name none.
    license, -- The licence given for records that name none.
    url, -- Where it was published, if that was given; the URL of records that name none.
    coalesce(noted_permission, permission) AS permission, -- The newest note on why it may be used, if one was given.
    hub_commit, -- The commit of its repository, if it came from the Hugging Face hub.
    own_split, -- The split that the corpus gave it, if any.
    coalesce(reading_label, sha256[:16]) AS input -- As in `documents`: the first 16 digits of its hash, or another label if the revision reads the same bytes twice.
FROM internal.inputs LEFT JOIN (
  WITH RECURSIVE notes AS (
    FROM internal.provenance
    UNION
    SELECT notes.* REPLACE (datasets.revision AS revision) FROM notes JOIN internal.datasets ON parent = notes.revision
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
  FROM (SELECT DISTINCT revision, (stored->'steps')::JSON[] AS every FROM internal.datasets)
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

-- The files of each count, and each file's sums. An append shares most of its parent's.
CREATE TABLE internal.counts (revision TEXT, tokenizer TEXT, tokenizer_revision TEXT, file TEXT);
CREATE TABLE internal.tallies (
  file TEXT, fate TEXT, rule TEXT, source TEXT, language TEXT, license TEXT, domain TEXT, documents BIGINT, tokens BIGINT, bytes BIGINT
);

-- A row for each slice of a revision's kept documents, under each tokenizer.
CREATE VIEW composition AS SELECT
    revision, -- The revision id.
    tokenizer, -- The tokenizer's name.
    tokenizer_revision, -- The SHA-256 of the tokenizer's file.
    fate AS split, -- train, validation or test.
    source, -- The source; NULL if unknown.
    language, -- The detected language; NULL if unknown.
    license, -- The licence; NULL if unknown.
    if(host ISNULL OR place <= 1000, host, '(other)') AS domain, -- The web host; (other) pools those past a revision's 1,000 largest or a shard's 2,000 (fewer past 250 shards), so `documents` has the exact count of a small one.
    sum(documents)::BIGINT AS documents, -- Documents in the slice.
    sum(tokens)::BIGINT AS tokens, -- Their tokens.
    sum(bytes)::BIGINT AS bytes -- Their UTF-8 bytes.
FROM (
  SELECT *, dense_rank() OVER (PARTITION BY revision, tokenizer_revision ORDER BY host ISNULL, size DESC, host) AS place FROM (
    SELECT * EXCLUDE (domain), domain AS host, sum(tokens) OVER (PARTITION BY revision, tokenizer_revision, domain) AS size
    FROM internal.counts JOIN internal.tallies USING (file) WHERE fate IN ('train', 'validation', 'test')
  )
) GROUP BY ALL;

-- A row for each slice of a revision's removed records, under each tokenizer.
CREATE VIEW removals AS SELECT
    revision, -- The revision id.
    tokenizer, -- The tokenizer's name.
    tokenizer_revision, -- The SHA-256 of the tokenizer's file.
    fate AS reason, -- As in `removed`; or a cut or `rewritten`, which take tokens and no documents.
    rule, -- The step, the quality rule or the opt-out's signal, where that is the reason.
    source, -- The source; NULL if unknown.
    language, -- The detected language; NULL if unknown.
    license, -- The licence; NULL if unknown.
    sum(documents)::BIGINT AS documents, -- Records in the slice.
    sum(tokens)::BIGINT AS tokens -- Their tokens; NULL where the text is not kept.
FROM internal.counts JOIN internal.tallies USING (file) WHERE fate NOT IN ('train', 'validation', 'test') GROUP BY ALL;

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
