"""A registered revision serves like a stored one, and its text stays in the user's files."""

import json
import os
import shutil

import numpy as np
import polars as pl
import pytest
import token_files
from conftest import column, jsonl, prose, tokenizer_file
from stored_text import stored_texts

from dataledger import Ledger, LedgerError, UsageError

END, ITEM = 256, prose("item", 25)
UNIQUE = [prose(n) for n in range(30)] + [
    "한국어로 쓴 문서입니다. 내용은 모두 다릅니다.",
    "def area(r):\n    return 3.14 * r * r\n",
    f"Write to ann@corp.io about {prose('mail', 30)}",
    prose("long", 600) + " " + prose("tail", 30),
]
NEAR = prose("long", 600) + " " + ITEM
TRAIN = [*UNIQUE, UNIQUE[0], UNIQUE[0], NEAR]
VALIDATION = [prose("v1"), prose("v2"), UNIQUE[5]]
D = sum(len(text.encode()) for text in UNIQUE)


def is_stored(ledger, words):
    return any(words in text for _, text in stored_texts(ledger))


def ids(texts):
    return [list(text.encode()) for text in texts]


def as_text(folder, name, documents, end):
    texts = [bytes(each).decode() for each in documents]
    jsonl(
        folder / f"{name}.jsonl", [{"text": t, "n": n, "source": "s"} for n, t in enumerate(texts)]
    )


def corpus(folder, writer=token_files.llm_c):
    folder.mkdir()
    writer(folder, "train", ids(TRAIN), END)
    writer(folder, "val", ids(VALIDATION), END)
    return folder


@pytest.fixture
def files(tmp_path):
    return corpus(tmp_path / "files")


@pytest.fixture
def web(ledger, files):
    return ledger.register(files, "web", tokenizer="bytes")


@pytest.fixture
def quiz(tmp_path):
    return jsonl(tmp_path / "quiz.jsonl", [{"question": ITEM}, {"question": prose("other", 25)}])


@pytest.mark.parametrize("writer", [token_files.megatron, as_text])
def test_it_measures_the_files_and_stores_none_of_them(ledger, tmp_path, quiz, writer):
    made = ledger.register(
        corpus(tmp_path / "files", writer), "web", tokenizer="bytes", pii="report"
    )
    assert made.unique_tokens == D
    assert made.in_files.train_tokens == sum(len(text.encode()) for text in TRAIN)
    assert made.split_audits["validation"]["leaked"] == 1
    assert made.personal_data.kept == {"email": 1}
    assert not is_stored(ledger, UNIQUE[5][:40])
    proofs = ledger.sql(
        "SELECT r.text, d.text AS kept FROM removed r JOIN docs('web:train') d"
        " ON kept_doc_id = d.doc_id ORDER BY similarity"
    )
    assert [tuple(row.values()) for row in proofs] == [(NEAR, UNIQUE[-1]), *[(UNIQUE[0],) * 2] * 2]
    assert set(ledger.scan("web:train").collect()["text"]) == set(UNIQUE)
    # Only the near duplicate holds the item, and a trainer reads that too.
    assert ledger.audit("web", quiz, splits=False).sets[0].leaked == 1


@pytest.mark.slow
def test_a_stored_copy_is_clean_and_can_be_replayed(ledger, web, quiz, tmp_path):
    copy = ledger.derive("web", "copy")
    assert not copy.in_files
    assert copy.personal_data.redacted == {"email": 1}
    assert copy.stages["validation"]["documents"] == 2
    short = ledger.derive("web", "short", where="length(text) < 100")
    assert short.documents == 2
    assert ledger.audit("web", quiz, drop_to="clean").passed
    (recipe := tmp_path / "recipe.toml").write_text(ledger.show("short").recipe_file)
    assert Ledger(tmp_path / "other").replay(recipe).revision == short.revision
    shutil.rmtree(tmp_path / "files")
    texts = column(ledger, "SELECT text FROM docs('copy:train')")
    assert set(texts) == {text.replace("ann@corp.io", "<EMAIL>") for text in UNIQUE}


@pytest.mark.slow
def test_it_serves_in_the_other_commands(ledger, web, ingest, quiz, cli, tmp_path):
    ingest([prose(f"book {n}") for n in range(20)] + UNIQUE[1:3], "books")
    assert ledger.spans("web").repeated_words == 100  # The validation document that train has.
    assert ledger.overlap("web:train", "books").tokens[0][1] == 2 * len(UNIQUE[1])
    words = tmp_path / "words.json"
    words.write_bytes(tokenizer_file(["?"], ["<eos>"]))
    assert ledger.count("web", words).unique_tokens < D / 4
    mixed = ledger.mix(["web", "books"], "mix")
    assert mixed.unique_tokens == D + 20 * len(UNIQUE[1])
    assert ledger.audit("mix", quiz, splits=False).sets[0].leaked == 1
    assert ledger.audit("mix", quiz, splits=False, drop_to="mix-clean").passed
    ledger.mix(["web[text LIKE 'def %']", "books"], "slice")
    ledger.export("web", tmp_path / "out", "jsonl")
    lines = (line for file in (tmp_path / "out").glob("train*") for line in file.open())
    assert {json.loads(line)["text"] for line in lines} == set(UNIQUE)
    assert ledger.plan(flops="1e15", dataset="web").dataset.unique_tokens == D
    assert ledger.diff("web", "books")["documents"]["same"] == 2
    assert len(ledger.scan("web").filter(pl.col("text").str.contains("def")).head(1).collect()) == 1
    [near] = column(
        ledger,
        "SELECT source_id FROM removed WHERE reason = 'near_duplicate' AND revision = rev('web')",
    )
    assert "is still in its file" in cli("why", "web", near)
    assert "are still there" in cli("show", "web")
    ledger.report(tmp_path / "report.html", dataset="web")
    page = (tmp_path / "report.html").read_text()
    assert "Duplicates are still in the registered files: 3 documents" in page
    assert "Personal data is still in the registered files" in page
    ledger.bundle(tmp_path / "all.bundle", with_data=True)
    (other := Ledger(tmp_path / "other")).pull(tmp_path / "all.bundle", with_data=True)
    assert set(column(other, "SELECT text FROM docs('web:train')")) == set(UNIQUE)
    assert ledger.verify().ok


@pytest.mark.slow
def test_a_run_repeats_the_files_own_duplicates(ledger, tmp_path):
    texts = [prose(n, 200) for n in range(300)]
    (folder := tmp_path / "files").mkdir()
    token_files.nanogpt(folder, "a", ids(texts), END)
    token_files.nanogpt(folder, "b", ids(texts[:150]), END)
    shutil.copy(folder / "b.bin", folder / "c.bin")
    ledger.register(folder, "web", tokenizer="bytes")
    stream = np.concatenate([np.fromfile(path, np.uint16) for path in sorted(folder.iterdir())])
    with ledger.start_run("once", dataset="web", params=1000) as run:
        for step, batch in enumerate(stream.reshape(-1, 4, 600), 1):
            run.saw(batch)
            run.log(step, loss=3)
    found = {each.check for each in ledger.check_run("once").findings}
    assert found == {"unaudited_dataset"}
    [row] = ledger.sql("SELECT epochs, seen_epochs, unique_tokens_kind FROM runs")
    assert row == {
        "epochs": 2,
        "seen_epochs": pytest.approx(2, 0.02),
        "unique_tokens_kind": "measured",
    }


def test_an_append_finds_duplicates_of_the_earlier_files(ledger, web, tmp_path):
    more = jsonl(tmp_path / "more.jsonl", [UNIQUE[3], VALIDATION[0], prose("new")])
    made = ledger.register(more, "web", append=True)
    assert made.unique_tokens == D + 2 * len(UNIQUE[1])
    assert made.in_files.duplicate_documents == 4
    assert made.split_audits["validation"]["leaked"] == 2
    with pytest.raises(UsageError, match="add to it with `register`"):
        ledger.ingest(more, "web", append=True)


@pytest.mark.parametrize("keeps_time", [False, True])
def test_a_changed_file_is_named(ledger, web, files, quiz, cli, keeps_time):
    path = files / "web_train_000002.bin"
    before, data = path.stat(), bytearray(path.read_bytes())
    data[3000] ^= 1
    path.write_bytes(data)
    if keeps_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{path} has changed" in cli("verify", code=3)
    assert f"{path} has changed" in cli("audit", "web", "--against", quiz, code=1)
    said = cli("sql", "SELECT max(text) FROM documents", code=1)
    assert f"{path} has changed" in said
    assert "Traceback" not in said
    assert column(ledger, "SELECT count(*) FROM docs('web:train')") == [len(UNIQUE)]


def test_a_moved_folder_is_pointed_to_again(ledger, web, files, quiz, tmp_path):
    ledger.mix(["web"], "mix")
    shutil.copytree(files, moved := tmp_path / "elsewhere" / "renamed", copy_function=shutil.copy)
    shutil.rmtree(files)
    assert len(ledger.verify().problems) == 6
    with pytest.raises(LedgerError, match=r"files/web_.* is missing"):
        ledger.audit("web", quiz)
    assert ledger.show("web").unique_tokens == D
    assert ledger.register(moved, "web", tokenizer="bytes").revision == web.revision
    assert ledger.verify().ok
    assert set(column(ledger, "SELECT text FROM docs('mix:train')")) == set(UNIQUE)
    assert not ledger.register(moved, "web", tokenizer="bytes").added


@pytest.mark.slow
def test_a_takedown_names_the_files_and_touches_none(ledger, web, files, tmp_path):
    ledger.derive("web", "copy")
    before = {path: path.read_bytes() for path in files.iterdir()}
    done = ledger.takedown(f"starts_with(text, '{UNIQUE[0][:20]}')", "asked", yes=True)
    assert {uri: len(own) for uri, own in done.files.items()} == {
        str(files / "web_train_000001.bin"): 1,
        str(files / "web_train_000003.bin"): 2,
    }
    assert before == {path: path.read_bytes() for path in files.iterdir()}
    left = "SELECT text FROM documents UNION ALL SELECT text FROM removed"
    assert UNIQUE[0] not in column(ledger, left)
    assert UNIQUE[1] in column(ledger, "SELECT text FROM docs('web')")
    assert not is_stored(ledger, UNIQUE[0][:40])
    assert ledger.show("web").in_files.refused_documents == 3
    assert not ledger.report(tmp_path / "r.html", dataset="web").ready
    again = ledger.register(files, "again", tokenizer="bytes", threshold=0.9)
    assert again.in_files.refused_documents == 3
    assert UNIQUE[0] not in column(ledger, left)


def test_fields_are_read_again_and_labels_are_redacted(ledger, tmp_path):
    records = [{"id": "ann@corp.io", "text": prose(1), "score": 3}, {"id": "b", "text": prose(2)}]
    ledger.register(jsonl(tmp_path / "in.jsonl", records), "web", tokenizer="bytes")
    assert not is_stored(ledger, "ann@corp.io")
    assert column(ledger, "SELECT text FROM documents WHERE meta->>'score' = '3'") == [prose(1)]


def test_what_cannot_be_read_again_is_refused(ledger):
    with pytest.raises(UsageError, match="could not be read again"):
        ledger.register([{"text": "a b c"}], "web", tokenizer="bytes")
