"""The ingest under each family of tokenizers, beside GPT-2's; and whether its counts are exact."""

import json
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
from harness import arguments, dataledger, finish, target

from dataledger import hub
from dataledger.model.constants import DEFAULT_TOKENIZER
from dataledger.text.counters import patterns
from dataledger.text.tokens import Tokenizer

PUBLISHED = {
    "GPT-2": DEFAULT_TOKENIZER,
    "NeoX": "EleutherAI/pythia-70m@a39f36b100fe8a5377810d56c3f4789b9c53ac42",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "T5": "google-t5/t5-small@df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
}
ROUNDS = 5


def on_smollm2(file, pattern, whole_matches, normalizer=None):
    """A family's pattern on SmolLM2's vocabulary, since its own needs a licence or another host."""
    settings = json.loads(file)
    split = {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }
    bytewise = settings["pre_tokenizer"]["pretokenizers"][1] | {"use_regex": False}
    settings["pre_tokenizer"]["pretokenizers"] = [split, bytewise]
    settings["model"]["ignore_merges"] = whole_matches
    return json.dumps(settings | {"normalizer": normalizer}).encode()


def files():
    found = {}
    for family, spec in PUBLISHED.items():
        name, commit = spec.split("@")
        found[family] = hub.download(name, "tokenizer.json", commit).read_bytes()
    return found | {
        "Llama 3": on_smollm2(found["SmolLM2"], patterns.LLAMA3, True),
        "Qwen": on_smollm2(found["SmolLM2"], patterns.QWEN, False, {"type": "NFC"}),
        "o200k": on_smollm2(found["SmolLM2"], patterns.O200K, True),
    }


def miscounted(file, data):
    tokenizer, wrong = Tokenizer(file), 0
    for path in sorted((data / "corpus").iterdir()):
        lines = pa.input_stream(path).read().rstrip().split(b"\n")
        texts = [json.loads(line)["text"] for line in lines]
        wrong += (tokenizer.count(texts) != list(map(len, tokenizer.ids(texts)))).sum()
    return wrong


def main():
    given = arguments(__doc__, counts="also compare every document's count with the library's")
    tokenizers, seconds = files(), {}
    with tempfile.TemporaryDirectory() as folder:
        path, ledger = Path(folder, "tokenizer.json"), Path(folder, "ledger")
        for family, file in [*tokenizers.items()] * ROUNDS:
            path.write_bytes(file)
            run = dataledger(
                ledger, "ingest", given.data / "corpus", "--name=web", "--tokenizer", path
            )
            seconds[family] = min(run.seconds, seconds.get(family, run.seconds))
            shutil.rmtree(ledger)
    print(f"GPT-2's ingest, the fastest of {ROUNDS}: {seconds['GPT-2']:.2f} s")
    for family, file in tokenizers.items():
        most = 1.75 if family == "T5" else 1.05
        target(f"{family}, over GPT-2", seconds[family] / seconds["GPT-2"], most=most)
        if given.counts:
            target(f"{family}, documents miscounted", miscounted(file, given.data), most=0)
    finish()


if __name__ == "__main__":
    main()
