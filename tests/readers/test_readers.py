import bz2
import csv
import gzip
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from backports import zstd
from conftest import column, jsonl, prose

from dataledger import InputError
from dataledger.readers import json_lines, json_values

PACKERS = {"gz": gzip.compress, "zst": zstd.compress, "bz2": bz2.compress, "xz": lzma.compress}
TWO = ["one, two", "café three"]


@pytest.fixture
def read(ingest, ledger, tmp_path):
    """The sorted texts that a file with these contents gives."""

    def run(name, data, **settings):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        revision = ingest(tmp_path / name, **settings).revision
        return sorted(column(ledger, "SELECT text FROM documents WHERE revision = ?", revision))

    return run


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", '\ufeff{"text":"one, two","x":NaN}\r\n\r\n  \r\n{"text":"café three"}'),
        ("a.JSONL", '{"Text":"one, two"}\r{"TEXT ":"caf\\u00e9 three"}\r'),
        ("a.jsonl", '[{"text":"one, two"},\n{"text":"café three"}]'),
        ("a.json", '{"content":"one, two"}\n{"content":"café three"}\n'),
        ("a.json", '\ufeff[\n {\n  "text": "one, two"\n },\n {"text": "café three"},\n]\n'),
        ("a.json", '{"version": 1, "data": [{"text":"one, two"},{"text":"café three"}]}'),
        ("a.json", '["one, two", "café three"]'),
        ("a.csv", 'id,text\n1,"one, two"\n\n2,café three\n,\n'),
        ("a.csv", "\ufeffID ;Text \r\n1;one, two\r\n2;café three\r\n"),
        ("a.csv", "sep=;\nid;text;\n1;one, two;\n2;café three;\n"),
        ("a.csv", 'Corpus export, May\n\nid, text, n\n1, "one, two", 3\n2, café three, 4\n'),
        ("a.csv", "id\ttext\r1\tone, two\r2\tcafé three\r"),
        ("a.csv", 'text\n"one, two"\ncafé three\n'),
        ("a.tsv", '"id"\t"text"\n"1"\t"one, two"\n"2"\t"café three"\n'),
    ],
)
def test_files_as_people_save_them(read, name, data):
    assert read(name, data) == sorted(TWO)


def test_unicode_line_separators_stay_in_one_document(read):
    text = "a\u2028b\u2029c\u0085d"
    assert read("a.jsonl", f'{{"text":"{text}"}}\n') == [text]
    assert read("a.csv", f"id,text\n1,{text}\n") == [text]


@pytest.mark.slow
def test_five_megabyte_records(read):
    text = "word " * 1_000_000
    assert read("a.jsonl", json.dumps({"text": text})) == [text]
    assert read("a.json", json.dumps([{"text": text}])) == [text]
    assert read("a.csv", f'id,text\n1,"{text}"\n') == [text]


def test_fields_that_change_type_or_come_late_are_kept(ingest, ledger):
    metas = [{"x": None}, {"x": 10**30}, {"x": "s", "late": [1]}]
    ingest([{"id": i, "text": f"t{i}", **meta} for i, meta in enumerate(metas)])
    stored = column(ledger, "SELECT meta FROM documents ORDER BY source_id")
    assert [json.loads(meta) for meta in stored] == metas


def test_a_lone_surrogate_is_replaced_and_counted(read, ledger):
    assert read("a.jsonl", r'{"text": "a\ud800b", "id": "\udc00"}') == ["a\ufffdb"]
    assert ledger.show("web").manifest["replaced_surrogates"] == 2


@pytest.mark.parametrize("extension", PACKERS)
def test_concatenated_streams(read, extension):
    data = b"".join(PACKERS[extension](json.dumps({"text": t}).encode() + b"\n") for t in TWO)
    assert read(f"a.jsonl.{extension}", data) == sorted(TWO)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl", b'{"text":"ok"}\n{"text":"\xff"}\n', "a.jsonl: line 2: .*UTF-8.*with encoding"),
        ("a.jsonl", b'{"text":"ok"}\n{"text":\n', "a.jsonl: line 2: it is not valid JSON"),
        ("a.jsonl", b'{"text":"ok"}\n{"text":"a"}{"text":"b"}', "line 2: .*Extra data"),
        ("a.jsonl", b'{"text":"ok"}\n12\n', "line 2: a record must be a JSON object"),
        ("a.jsonl", b'{"text":"ok"}\n{"a":1,"b":2}\n', "record 2: .*found are: a, b"),
        ("a.jsonl", b'{"text":"ok"}\n{"text":"a","n":%s}' % (b"[" * 201 + b"]" * 201), "nested"),
        ("a.jsonl", b'{"text":"ok"}\n{"text":"a","n":%s}' % (b"[" * 10**5), "nested past"),
        ("a.json", b'[{"text":"ok"},\n{"text":"\xff"}]', "a.json: line 2: .*with encoding"),
        ("a.json", b'[{"text":"ok"},\n{"text":"cu', "a.json: line 2: it is not valid JSON"),
        ("a.json", b'[{"text":"ok"}\n', "the array is cut short"),
        ("a.csv", b"id,text\n1,ok\n2,\xff\n", "a.csv: line 3: .*with encoding"),
        ("a.csv", b"id,text\n1,ok\n2,a,b\n", "a.csv: line 3: it has 3 cells"),
        ("a.csv", b'id,text\n1,ok\n2,"open\n', "a.csv: line 3: a quote is out of place"),
    ],
    ids=range(13),
)
@pytest.mark.slow
def test_a_bad_record_is_named_or_counted(read, ledger, name, data, message):
    with pytest.raises(InputError, match=message):
        read(name, data)
    assert ledger.datasets() == []
    assert read(name, data, on_error="skip") == ["ok"]
    assert column(ledger, "SELECT reason FROM removed") == ["unreadable"]


@pytest.mark.parametrize("extension", PACKERS)
@pytest.mark.slow
def test_a_cut_stream(read, ledger, tmp_path, extension):
    whole = jsonl(tmp_path / "x", [prose(i, 500) for i in range(700)]).read_bytes()
    packed = PACKERS[extension](whole)
    cut = packed[: len(packed) * 2 // 3]
    with pytest.raises(InputError, match=rf"a.jsonl.{extension}: line \d+: .*cut short"):
        read(f"a.jsonl.{extension}", cut)
    assert 100 < len(read(f"a.jsonl.{extension}", cut, on_error="skip", dedup="off")) < 700
    assert column(ledger, "SELECT reason FROM removed") == ["unreadable"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.txt", "a.json.gz"])
def test_a_git_lfs_pointer(read, name):
    with pytest.raises(InputError, match="Git LFS pointer"):
        read(name, "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n")


@pytest.mark.parametrize("encoding", ["cp949", "utf-16"])
@pytest.mark.parametrize(
    ("name", "form"),
    [("a.jsonl", '{"text":"%s"}\n'), ("a.csv", "id,text\n1,%s\n"), ("a.txt", "%s")],
)
def test_another_encoding(read, name, form, encoding):
    data = (form % "똠방각하 한국어").encode(encoding)
    with pytest.raises(InputError, match="with encoding"):
        read(name, data)
    assert read(name, data, encoding=encoding) == ["똠방각하 한국어"]


def test_choosing_fields(read, ledger):
    data = '{"q":"ask","n":{"a":"tell","k":1},"key":7}'
    with pytest.raises(InputError, match=r"no field 'body'.*q, n, key, n\.a"):
        read("a.jsonl", data, text_fields="body")
    assert read("a.jsonl", data, text_fields=["Q", "n.a"], id_field="key") == ["ask\n\ntell"]
    assert ledger.sql("SELECT source_id, meta FROM documents") == [
        {"source_id": "7", "meta": '{"n":{"k":1}}'}
    ]


def test_a_table_with_no_header(read):
    data = '"What is two, doubled?",4,B\nName the third planet.,Earth,A\n'
    assert read("a.csv", data, text_fields="0") == [
        "Name the third planet.",
        "What is two, doubled?",
    ]


@pytest.mark.parametrize("texts", [['"open', "mid", 'shut"'], ['a "b', '"c" d', '"e"'], ['"', "x"]])
def test_lone_quotes_in_a_tsv_are_text(read, texts):
    assert read("a.tsv", "id\ttext\n" + "".join(f"1\t{t}\n" for t in texts)) == sorted(texts)


@pytest.mark.parametrize("separator", ",\t;")
def test_tables_from_a_csv_writer(ingest, ledger, tmp_path, separator):
    texts = ['say "hi"', "two\nlines", "a\tb;c,d", '"', "plain"]
    with (tmp_path / "a.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    ingest(tmp_path / "a.tsv")
    assert column(ledger, "SELECT text FROM documents ORDER BY source_id") == texts


def test_one_corpus_in_any_format_has_one_content_digest(ingest, tmp_path, small_blocks):
    records = [{"text": prose(i % 50, 30)} for i in range(60)]
    jsonl(tmp_path / "a.jsonl", records)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress((tmp_path / "a.jsonl").read_bytes()))
    (tmp_path / "a.json").write_text(json.dumps(records, indent=1))
    (tmp_path / "a.csv").write_text("text\n" + "".join(r["text"] + "\n" for r in records))
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet", row_group_size=45)
    small_blocks()
    made = [ingest(path, split="60/20/20") for path in tmp_path.glob("a.*")]
    assert len({each.revision for each in made}) == 5
    assert len({(each.manifest["content_digest"], each.documents) for each in made}) == 1


def test_a_fault_deep_in_a_large_file_has_its_line(read, small_blocks):
    small_blocks()
    with pytest.raises(InputError, match="line 301: "):
        read("a.jsonl", '{"text":"some words here and there"}\n\n' * 150 + "oops\n")


def test_values_that_straddle_a_chunk(read, monkeypatch):
    monkeypatch.setattr(json_values, "CHUNK", 7)
    texts = [f'é{i} \\ " {"x" * i}' for i in range(30)]
    data = json.dumps([{"text": t, "n": -1.5e10, "b": False} for t in texts], indent=1)
    assert read("a.json", data) == sorted(texts)


def test_endless_expansion_is_refused_before_a_record_is_parsed(read, monkeypatch):
    from backports import zstd

    frame = zstd.compress(b'{"text":"again"}\n' * 10**6)
    monkeypatch.setattr(json_lines, "_parse", None)
    with pytest.raises(InputError, match="expands past the limit of 1000 times"):
        read("a.jsonl.zst", frame * 40)


def test_a_record_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_RECORD_BYTES", 100)
    data = '{"text":"ok"}\n{"text":"%s"}\n{"text":"too"}\n' % ("x" * 500)
    with pytest.raises(InputError, match="line 2: a record is over the limit"):
        read("a.jsonl", data)
    assert read("a.jsonl", data, on_error="skip") == ["ok", "too"]


def test_unread_files_are_named(cli, tmp_path):
    jsonl(tmp_path / "in [1]" / "deep" / "a.jsonl", TWO)
    (tmp_path / "in [1]" / "photo.png").write_bytes(b"x")
    (tmp_path / "in [1]" / "notes.MD").write_text("# Notes\r\n")
    said = cli("ingest", tmp_path / "in [1]", "--name", "web", "--tokenizer", "bytes")
    assert "Not read (unknown format)" in said
    assert "photo.png" in said
    assert cli("datasets", "--json")[0]["documents"] == 3
    assert "no such file" in cli("ingest", tmp_path / "*.csv", "--name", "web", code=1)
