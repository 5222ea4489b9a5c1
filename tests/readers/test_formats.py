import functools
import gzip
import http.server
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile

import polars as pl
import pyarrow as pa
import pytest
from conftest import SHARED, column, jsonl, needs_shared, prose
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from dataledger import InputError
from dataledger.steps.builtin.gopher import gopher

PAGE = "<html><title>T</title><body><nav><a href='/'>Home</a></nav><script>x()</script><main><p>%s</p></main></body></html>"
TEXTS = "SELECT text FROM documents ORDER BY text"
LINES = b'{"text":"one"}\n{"text":"two"}\n'


def test_html_and_warc(ingest, ledger, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.html").write_text(PAGE % "A page &amp; more")
    with (tmp_path / "in" / "a.warc.gz").open("wb") as file:
        writer = WARCWriter(file)
        for status, kind in (
            ("200 OK", "text/html; charset=euc-kr"),
            ("404 No", "text/html"),
            ("200 OK", "image/png"),
        ):
            headers = StatusAndHeaders(status, [("Content-Type", kind)], "HTTP/1.1")
            body = io.BytesIO((PAGE % "한국어 본문").encode("euc-kr"))
            writer.write_record(
                writer.create_warc_record(
                    "https://www.a.example/x", "response", body, http_headers=headers
                )
            )
    assert ingest(tmp_path / "in").manifest["removed"] == {"empty": 2}
    assert column(ledger, "SELECT (text, domain) FROM documents ORDER BY text") == [
        ("A page & more", None),
        ("한국어 본문", "a.example"),
    ]
    (tmp_path / "cut.warc").write_bytes(
        gzip.decompress((tmp_path / "in" / "a.warc.gz").read_bytes())[:-40]
    )
    with pytest.raises(InputError, match="cut short"):
        ingest(tmp_path / "cut.warc")


def test_a_saved_dataset_and_chat_records(ingest, ledger, tmp_path):
    turns = [
        {"role": "user", "content": [{"type": "text", "text": "ask"}]},
        {"role": "tool", "content": None},
        {"role": "bot", "content": "tell"},
    ]
    jsonl(
        tmp_path / "in" / "chat.jsonl",
        [{"messages": turns}, {"instruction": "do", "input": "", "output": "done"}],
    )
    table = pa.table({"text": ["saved"]})
    with pa.ipc.new_stream(tmp_path / "in" / "data.arrow", table.schema) as writer:
        writer.write_table(table)
    for name in ("state.json", "dataset_info.json"):
        (tmp_path / "in" / name).write_text("{}")
    assert len(ingest(tmp_path / "in").manifest["skipped_files"]) == 2
    assert column(ledger, TEXTS) == ["ask\n\ntell", "do\n\ndone", "saved"]


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_archives(ingest, ledger, tmp_path, caplog, name):
    members = {
        "x/a.jsonl.gz": gzip.compress(LINES),
        "b.csv": b"id,text\n1,three\n",
        "c.txt": b"four",
        "d.png": b"?",
    }
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped,
        tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tarred,
    ):
        for member, data in members.items():
            zipped.writestr(member, data)
            info = tarfile.TarInfo(member)
            info.size = len(data)
            tarred.addfile(info, io.BytesIO(data))
    ingest(tmp_path / name)
    assert column(ledger, TEXTS) == ["four", "one", "three", "two"]
    assert "d.png" in caplog.text
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(InputError, match=name):
        ingest(tmp_path / name)


def test_standard_input(cli, ledger):
    cli("ingest", "-", "--name=web", "--tokenizer=bytes", stdin=gzip.compress(LINES))
    cli("ingest", "-", "--name=web", "--append", "--format=csv", stdin="text\nthree\n")
    assert column(ledger, "SELECT DISTINCT text FROM documents ORDER BY 1") == [
        "one",
        "three",
        "two",
    ]


class Hub(http.server.SimpleHTTPRequestHandler):
    """Serves a folder, and as much of the hub's API as one dataset of one file needs."""

    def do_GET(self):
        entry = {"type": "file", "path": "a.jsonl", "size": len(LINES), "oid": "0" * 40}
        listing = "/tree/" in self.path or "paths-info" in self.path
        if not self.path.startswith(("/api/", "/datasets/")):
            return super().do_GET()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = (
            LINES
            if "/resolve/" in self.path
            else json.dumps([entry] if listing else {"id": "o/d", "sha": "0" * 40}).encode()
        )
        if wanted := self.headers.get("Range"):
            first, last = map(int, wanted[6:].split("-"))
            body = body[first : last + 1]
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    do_POST = do_GET


@pytest.mark.slow
def test_http_and_the_hub(ingest, ledger, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(LINES)
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Hub, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        made = ingest(f"{address}/a.jsonl?token=secret")
        with pytest.raises(InputError, match="404"):
            ingest(f"{address}/b.jsonl")
        command = [
            sys.executable,
            "-m",
            "dataledger",
            "--ledger",
            ledger.path,
            "ingest",
            "hf://datasets/o/d/*.jsonl",
        ]
        subprocess.run(
            [*command, "--name=hub", "--tokenizer=bytes", "--split=100"],
            env=os.environ | {"HF_ENDPOINT": address},
            check=True,
        )
        server.shutdown()
    assert made.manifest["inputs"][0]["uri"] == f"{address}/a.jsonl"
    assert made.revision == ledger.show("hub").revision == ingest(tmp_path / "a.jsonl").revision


def test_licences_languages_and_quality(ingest, ledger):
    from conftest import SAMPLES

    made = ingest(
        SAMPLES / "corpus",
        allow_licenses=["cc0 1.0", "CC-BY-4.0"],
        languages="EN,ko",
        quality="gopher",
    )
    kept = "SELECT (language, count(*)) FROM documents WHERE source LIKE 'notes%' GROUP BY language ORDER BY 1"
    assert column(ledger, kept) == [("en", 12), ("ko", 4)]
    assert {(row["reason"], row["rule"]) for row in made.removed} == {
        ("empty", None),
        ("license", None),
        ("quality", "too_short"),
    }
    assert ingest(SAMPLES / "corpus", languages="ko").documents == 5


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("the of " + prose(1, 60), None),
        ("the of " + prose(1, 60).replace(" ", " #"), "symbols"),
        ("- the of " + prose(1, 60).replace(" ", "s are\n- "), "bullet_lines"),
        ("the of " + prose(1, 70) + "...", "ellipsis_lines"),
        ("the of " + prose(1, 60).replace(" ", " 1234 "), "few_letters"),
        ("the of " + "x " * 60, "word_length"),
        (prose(1, 60), "stop_words"),
        ("the of " + f"{prose(1, 20)} " * 3, "top_4_gram"),
    ],
)
def test_each_quality_rule(text, rule):
    docs = pl.DataFrame({"text": [text]})
    assert gopher.function(docs, repetition=rule == "top_4_gram").to_list() == [rule]


@needs_shared
@pytest.mark.slow
def test_real_files(ingest):
    ambiguous = {
        "hf_arrow": "problem",
        "multiline_mmlu_noheader.csv": "0",
        "korsts.tsv": ["sentence1", "sentence2"],
    }
    for name, facts in json.loads((SHARED / "formats/expected.json").read_text()).items():
        top = name.split("/")[0]
        made = ingest(SHARED / "formats" / top, text_fields=ambiguous.get(top, ()))
        assert made.stages["raw"]["documents"] == facts["documents"], name
