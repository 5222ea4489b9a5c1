"""Chat, instruction and preference records, in the shapes that TRL and ShareGPT use."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import column

from dataledger import LedgerError
from dataledger.readers.fields import document

ASKED, YES, NO = (
    [{"role": role, "content": text}]
    for role, text in (("user", "Q"), ("assistant", "Yes"), ("assistant", "No"))
)
CALL = [{"role": "assistant", "tool_calls": [{"type": "function"}]}]


@pytest.mark.parametrize(
    ("record", "pieces"),
    [
        ({"conversations": ASKED + YES}, "Q Yes"),
        ({"Conversation": [{"from": "human", "value": "Q"}]}, "Q"),
        ({"messages": CALL + YES, "tools": []}, "Yes"),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": "Q"}]}]}, "Q"),
        ({"messages": json.dumps(ASKED + YES)}, "Q Yes"),
        ({"prompt": "Q", "level": "easy"}, "Q"),
        ({"prompt": ASKED}, "Q"),
        ({"prompt": ASKED, "completion": YES, "label": True}, "Q Yes"),
        ({"prompt": "Q", "chosen": "Yes", "rejected": "No"}, "Q Yes No"),
        ({"prompt": "Q", "chosen": YES, "rejected": NO}, "Q Yes No"),
        ({"chosen": ASKED + YES, "rejected": ASKED + NO}, "Q Yes Q No"),
        ({"prompt": "Q", "completions": ["Yes"], "labels": [True]}, "Q Yes"),
    ],
)
def test_the_turns_are_the_text(record, pieces):
    found = document(record, (), None)
    assert found.text.split("\n\n") == pieces.split()
    assert not any(f'"{piece}' in json.dumps(found.meta) for piece in pieces.split())


def test_a_prompt_is_not_taken_without_what_may_be_its_answer(ingest):
    with pytest.raises(LedgerError, match="prompt, proof"):
        ingest([{"prompt": "Q", "proof": "By induction on the number of its words, it holds."}])


def test_turns_typed_as_json(ledger, tmp_path):
    turns = pa.array([json.dumps(turn) for turn in ASKED + YES], pa.json_())
    table = pa.table({"messages": pa.ListArray.from_arrays([0, 2], turns)})
    pq.write_table(table, tmp_path / "chat.parquet")
    ledger.ingest(tmp_path / "chat.parquet", name="chat", tokenizer="bytes")
    assert column(ledger, "SELECT text FROM documents") == ["Q\n\nYes"]
