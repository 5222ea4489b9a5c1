"""`register` on the public corpus as token files, beside an ingest of its text.

Every format must give the ingest's unique tokens and its leaks. --ten also registers ten times as
much, and --counts checks each kind of tokenizer against its own library.
"""

import base64
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import sentencepiece
import tiktoken
import tokenizers
from harness import arguments, dataledger, finish, median, target
from huggingface_hub import hf_hub_download

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import token_files

from dataledger.text.counters.byte_pairs import byte_symbols
from dataledger.text.encoders.ranked_bytes import FAMILIES

END, PLANTED = 50256, 50
ALL_TRAIN = ("--split", "100/0/0", "--pii", "off")


def size_of(folder):
    return sum(p.stat().st_size for p in folder.rglob("*") if p.is_file() and not p.is_symlink())


def planted_corpus(data):
    """The corpus's texts, some of them with a question of GSM8K at their end."""
    files = sorted((data / "corpus").iterdir())
    texts = pl.concat(pl.read_ndjson(file)["text"] for file in files).to_list()
    questions = pl.read_ndjson(data / "evals/gsm8k/test.jsonl")["question"][:PLANTED]
    for place, question in zip(
        random.Random(1).sample(range(len(texts)), PLANTED), questions, strict=True
    ):
        texts[place] += f"\n\n{question}"
    return texts


def leaked(ledger, data):
    against = ("--against", data / "evals/gsm8k/test.jsonl", "--no-splits")
    [found] = dataledger(ledger, "audit", "web", *against).result["sets"]
    return {hit["item"] for hit in found["hits"] if hit["verdict"] == "leaked"}


def formats(work, data, documents):
    ingested = dataledger(work / "text", "ingest", work / "corpus", "--name", "web", *ALL_TRAIN)
    unique, leaks = ingested.result["unique_tokens"], leaked(work / "text", data)
    print(f"The ingest has {unique:,} unique tokens and {len(leaks)} leaks.")
    (work / "least.txt").write_text("A ledger has a catalogue and a tokenizer, whatever it holds.")
    dataledger(work / "least", "register", work / "least.txt", "--name", "web")
    least = size_of(work / "least")
    print(f"A ledger of one line takes {least / 1e6:.1f} MB.")
    for writer in token_files.WRITERS[:-1]:
        (files := work / (name := writer.__name__)).mkdir()
        writer(files, "train", documents, END)
        made = dataledger(ledger := work / f"{name}.ledger", "register", files, "--name", "web")
        print(f"{name}: {made.seconds:.1f} s, {made.peak_bytes >> 20} MiB")
        target("  growth over its files", (size_of(ledger) - least) / size_of(files), most=0.1)
        target("  error in D", abs(made.result["unique_tokens"] / unique - 1), most=0.002)
        target("  other leaks", len(leaked(ledger, data) ^ leaks), most=0)


def speed(work, documents):
    """With validation files, `register` also audits them against train."""
    (work / "split").mkdir()
    token_files.llm_c(work / "split", "train", documents[750:], END)
    token_files.llm_c(work / "split", "val", documents[:750], END, shards=1)
    runs = {("ingest", "corpus"): [], ("register", "llm_c"): [], ("register", "split"): []}
    for number in range(3):
        for command, files in runs:
            ledger = work / f"{files}-{number}"
            runs[command, files].append(dataledger(ledger, command, work / files, "--name", "web"))
    ingest, register, split = map(median, runs.values())
    print(f"ingest {ingest.seconds:.1f} s; register {register.seconds:.1f} s")
    target("with validation files, over ingest", split.seconds / ingest.seconds, most=1)
    target("register over ingest", register.seconds / ingest.seconds, most=1)
    return register


def tenfold(work, documents, vocabulary, once):
    """Each copy trades its whole words for others, so that it is new text with like duplicates."""
    words = [id for piece, id in vocabulary.items() if piece[0] == "Ġ" and piece[1:].isalpha()]
    (files := work / "ten").mkdir()
    for copy in range(10):
        traded = np.arange(END + 1)
        traded[words] = np.random.default_rng(copy).permutation(words)
        token_files.llm_c(files, f"train{copy}x", [traded[ids] for ids in documents], END)
    made = dataledger(work / "ten.ledger", "register", files, "--name", "web", "--no-check-ids")
    print(f"ten times: {made.seconds:.1f} s, {made.peak_bytes >> 20} MiB")
    target("time over ten times once", made.seconds / once.seconds / 10, most=1.1)
    target("memory over once", made.peak_bytes / once.peak_bytes, most=1.25)


def counts(work, texts, vocabulary):
    """The tiktoken file is made of GPT-2's vocabulary, which gives r50k_base's own bytes."""
    byte_of = {ord(symbol): byte for byte, symbol in enumerate(byte_symbols())}
    ranks = {p.translate(byte_of).encode("latin1"): n for p, n in vocabulary.items() if n != END}
    lines = (b"%s %d\n" % (base64.b64encode(p), ranks[p]) for p in sorted(ranks, key=ranks.get))
    (ranked := work / "r50k_base.tiktoken").write_bytes(b"".join(lines))
    spiece = hf_hub_download("google-t5/t5-small", "spiece.model")
    smol = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    own = {
        spiece: sentencepiece.SentencePieceProcessor(spiece).encode,
        smol: library_encoder(smol),
    }
    for spec, family in ((ranked, "r50k_base"), (f"{ranked}#o200k_base", "o200k_base")):
        pattern = FAMILIES[family].pattern
        own[spec] = tiktoken.Encoding(
            family, pat_str=pattern, mergeable_ranks=ranks, special_tokens={}
        ).encode_ordinary
    for spec, encode in own.items():
        counted = dataledger(work / "text", "count", "web", "--tokenizer", spec).result
        difference = counted["stages"]["raw"]["tokens"] - sum(len(encode(t)) for t in texts)
        target(f"{Path(spec).name}: tokens beside its library's", abs(difference), most=0)


def library_encoder(file):
    loaded = tokenizers.Tokenizer.from_file(file).compile()
    return lambda text: (
        loaded.encode(text, add_special_tokens=False, encode_special_tokens=True).ids
    )


def main():
    flags = arguments(__doc__, ten="register ten times the corpus too", counts="check tokenizers")
    gpt2 = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    texts, encode = planted_corpus(flags.data), library_encoder(gpt2)
    documents = [np.array(encode(text), np.int32) for text in texts]
    vocabulary = json.loads(Path(gpt2).read_text())["model"]["vocab"]
    with tempfile.TemporaryDirectory() as folder:
        (work := Path(folder)).joinpath("corpus").mkdir()
        for number, rows in enumerate(pl.DataFrame({"text": texts}).iter_slices(2400)):
            rows.write_ndjson(work / f"corpus/{number}.jsonl.zst", compression="zstd")
        formats(work, flags.data, documents)
        once = speed(work, documents)
        if flags.ten:
            tenfold(work, documents, vocabulary, once)
        if flags.counts:
            counts(work, texts, vocabulary)
    finish()


if __name__ == "__main__":
    main()
