"""Steps that need datatrove or transformers, which have an environment of their own in CI."""

import pytest
from conftest import SAMPLES, column, prose


def test_a_datatrove_filter_is_a_step(ingest, ledger):
    filters = pytest.importorskip("datatrove.pipeline.filters")

    def chain():
        return [
            filters.RegexFilter("spam"),
            filters.LambdaFilter(lambda doc: doc.metadata["stars"] > 1),
        ]

    records = [
        {"id": n, "text": f"{prose(n)} {word}", "stars": n}
        for n, word in enumerate(["a", "b", "spam", "c"])
    ]
    made = ingest(records, steps=chain())
    assert column(ledger, "SELECT rule FROM removed ORDER BY source_id") == ["LambdaFilter"] * 2 + [
        "RegexFilter"
    ]
    assert made.documents == 1 and not ingest(records, steps=chain()).added


@pytest.mark.slow
def test_the_sample_redacts_names(ingest, ledger):
    pytest.importorskip("transformers")
    ingest(
        ["Yesterday Angela Merkel met John Smith in Paris."],
        steps=f"{SAMPLES}/steps/names.py:no_names",
    )
    assert column(ledger, "SELECT text FROM documents") == ["Yesterday <NAME> met <NAME> in Paris."]
