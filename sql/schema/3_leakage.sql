-- A row for each version of each evaluation set that was audited.
CREATE TABLE eval_sets (
    eval_set TEXT, -- Its name: a file's folder and name, or dataset:split.
    sha256 TEXT, -- The hash of its items' texts.
    items BIGINT, -- Its items.
    fields TEXT[], -- The fields that are checked.
    origin TEXT, -- The file or revision that it was read from.
    time TIMESTAMP -- When it was frozen, in UTC.
);

-- A row for each revision and evaluation set.
CREATE TABLE audits (
    audit_id TEXT, -- The same whenever this revision is audited against this set.
    revision TEXT, -- The revision that was searched.
    eval_set TEXT, -- The evaluation set's name.
    items BIGINT, -- Its items.
    leaked BIGINT, -- Items found whole, or with a coverage of 0.8 or more.
    partial BIGINT, -- Items with a coverage from 0.5 to 0.8.
    unchecked BIGINT, -- Items too short to check.
    clean BIGINT, -- The rest. Paraphrases are not looked for.
    split TEXT, -- The split that was searched.
    eval_sha256 TEXT, -- The version of the evaluation set.
    fields TEXT[], -- The fields that were checked.
    time TIMESTAMP -- When it was first audited, in UTC.
);

-- A row for each item that is not clean, and each document that holds it.
CREATE TABLE leaks (
    audit_id TEXT, -- The audit.
    item BIGINT, -- The item's position in its file, from 0; in a split, its rank by doc_id.
    item_id TEXT, -- The item's own id, if it has one.
    field TEXT, -- The item's field that this document covers best.
    verdict TEXT, -- leaked, partial or unchecked.
    coverage DOUBLE, -- The share of the field's words that the document holds.
    matched_words BIGINT, -- How many words that is.
    doc_id TEXT, -- The document; NULL for an unchecked item.
    source_id TEXT, -- The document's source_id.
    evidence TEXT, -- The document's matching text, up to 2,000 bytes.
    item_text TEXT -- The field's text, up to 2,000 characters.
);

-- A row for each use of a held-out split or an evaluation set by a command. Plain SQL is not logged.
CREATE TABLE access_log (
    time TIMESTAMP, -- When, in UTC.
    user TEXT, -- The login name.
    eval_set TEXT, -- What was used.
    purpose TEXT, -- What for.
    revision TEXT, -- The revision whose split it is, if it is one.
    sha256 TEXT -- The hash of its texts, where they were read as a set.
);
