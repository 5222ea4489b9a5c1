import pytest
from conftest import jsonl

RECORDS = [{"id": str(n), "text": word * 20} for n, word in enumerate(["boat ", "dock ", "pier "])]


def scores(ledger, name):
    rows = ledger.sql("SELECT source_id, value FROM scores WHERE name = ? ORDER BY 1", [name])
    return [row["value"] for row in rows]


def test_spans_that_mark_come_to_their_share_of_the_text(ingest, ledger, tmp_path):
    ingest(RECORDS)
    attributes = {
        "duplicate": [[], [[0, 5, 1]], [[0, 100, 1]]],
        "email": [[[90, 100, 1.0]], [[0, 10, 1.0]], [[0, 10, 1.0], [50, 60, 1.0]]],
        "never": [[], [], []],
        "english": [[[0, 20, 1.0], [22, 82, 0.5]], [[0, 100, 0.9]], [[0, 50, 0.2]]],
    }
    records = [
        {"id": str(n), "attributes": {name: spans[n] for name, spans in attributes.items()}}
        for n in range(3)
    ]
    ledger.score("web", table=jsonl(tmp_path / "attributes.jsonl", records))
    assert scores(ledger, "duplicate") == pytest.approx([0, 0.05, 1])
    assert scores(ledger, "email") == pytest.approx([0.1, 0.1, 0.2])
    assert scores(ledger, "never") == [0, 0, 0]
    assert scores(ledger, "english") == pytest.approx([0.625, 0.9, 0.2])


def test_redpajamas_signals(ingest, ledger, cli, tmp_path):
    ingest(RECORDS)
    signals = [[[0, 100, 300.5]], [[0, 100, None]], []]
    records = [
        {"id": str(n), "id_int": n, "metadata": {"a": "b"}, "quality_signals": {"ppl": spans}}
        for n, spans in enumerate(signals)
    ]
    printed = cli("score", "web", "--from", jsonl(tmp_path / "signals.jsonl", records))
    assert "left out: id_int, metadata." in printed
    assert ledger.sql("SELECT name, value FROM scores") == [{"name": "ppl", "value": 300.5}]
