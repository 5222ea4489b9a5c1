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
    partial BIGINT, -- Items with a coverage from 0.5 to 0.8, or with 50 words in a row.
    unchecked BIGINT, -- Items too short to check.
    clean BIGINT, -- The rest.
    split TEXT, -- The split that was searched.
    eval_sha256 TEXT, -- The version of the evaluation set.
    fields TEXT[], -- The fields that were checked.
    time TIMESTAMP, -- When it was first audited, in UTC.
    unchecked_fields TEXT[], -- The fields with text that were not looked for by themselves.
    rule BIGINT, -- The version of the rules. Those of version 1 miss more.
    paraphrase BIGINT, -- Items that seem to be there in other words; NULL unless --paraphrase looked.
    paraphrase_model TEXT, -- The model that judged those, at its commit.
    inherited_from TEXT, -- The ancestor that was searched and found clean, if this subset was not searched itself.
    own_split TEXT -- The split of the searched revision that the set is, if it is one.
);

-- The audits of train splits that stand: one gives way to one by a later rule, or with --paraphrase.
-- Format 2 also audited each part of a mixture's held-out split, which would count its leaks twice.
CREATE VIEW internal.standing_audits AS
FROM audits WHERE split = 'train' AND own_split IS DISTINCT FROM 'part' QUALIFY rule = max(rule) OVER (PARTITION BY revision, eval_set)
  AND (paraphrase NOTNULL OR count(paraphrase) OVER (PARTITION BY revision, eval_set, eval_sha256) = 0);

-- The stored table of each audit's leaks. They can be many, so the catalogue does not copy them.
CREATE TABLE internal.leak_files (audit_id TEXT, file TEXT);

-- Each generation of the catalogue replaces `ledger_leak_rows` with its own list of those files.
CREATE MACRO ledger_no_leak_rows() AS TABLE
SELECT NULL::TEXT AS audit_id, NULL::BIGINT AS item, NULL::TEXT AS item_id, NULL::TEXT AS field,
  NULL::TEXT AS verdict, NULL::DOUBLE AS coverage, NULL::BIGINT AS matched_words, NULL::TEXT AS doc_id,
  NULL::TEXT AS source_id, NULL::TEXT AS evidence, NULL::TEXT AS item_text, NULL::BOOLEAN AS answer_leaked,
  NULL::DOUBLE AS score
WHERE false;
CREATE MACRO ledger_leak_rows(dir) AS TABLE FROM ledger_no_leak_rows();

-- A row for each item that is not clean, and each document that holds it.
CREATE VIEW leaks AS SELECT
    audit_id, -- The audit.
    item, -- The item's position in its file, from 0; in a split, its rank by doc_id.
    item_id, -- The item's own id, if it has one.
    field, -- The item's field that this document covers best.
    verdict, -- leaked, partial, paraphrase or unchecked.
    coverage, -- The share of the field's words that the document holds; for a long field, that several hold together.
    matched_words, -- How many of its words this document holds.
    doc_id, -- The document; NULL for an unchecked item.
    source_id, -- The document's source_id.
    evidence, -- The document's matching text, up to 2,000 bytes.
    item_text, -- The field's text, up to 2,000 characters.
    answer_leaked, -- Whether the item's answer follows it in the document; NULL if it has none.
    score -- How alike a paraphrase is, up to 1.
FROM ledger_leak_rows(getvariable('ledger_dir')::TEXT);

-- A row for each use of a held-out split or an evaluation set by a command. Plain SQL is not logged.
CREATE TABLE access_log (
    time TIMESTAMP, -- When, in UTC.
    user TEXT, -- The login name.
    eval_set TEXT, -- What was used.
    purpose TEXT, -- What for.
    revision TEXT, -- The revision whose split it is, if it is one.
    sha256 TEXT -- The hash of its texts, where they were read as a set.
);
