"""Reworded benchmark items, planted in the public corpus: recall, false alarms, time.

The weights and the threshold are chosen on the even-numbered items of GSM8K and on US history.
"""

import itertools
import json
import random
import tempfile
from pathlib import Path

import polars as pl
import pyarrow as pa
from harness import arguments, dataledger, finish, target

from dataledger import Ledger
from dataledger.audit.paraphrase import scoring

SETS = {
    "gsm8k/test.jsonl": "rephrase_gsm8k.jsonl",
    **{
        f"mmlu/{subject}_test.csv": f"{subject}_test_rephrase_english_filtered_question.jsonl"
        for subject in ("sociology", "abstract_algebra", "high_school_us_history")
    },
    "humaneval/HumanEval.jsonl.gz": "humaneval_python.jsonl",
}


def records(path):
    return [json.loads(line) for line in pa.input_stream(path).read().split(b"\n") if line]


def planted(corpus, texts, path):
    """Each text goes between two lines of a long document of its own."""
    draw, documents = (
        random.Random(0),
        [r for file in sorted(corpus.iterdir()) for r in records(file)],
    )
    hosts = draw.sample([each for each in documents if len(each["text"]) > 2000], len(texts))
    for host, text in zip(hosts, texts, strict=True):
        lines = host["text"].split("\n")
        lines.insert(draw.randrange(len(lines)), text)
        host["text"] = "\n".join(lines)
    path.write_text("".join(json.dumps(each) + "\n" for each in documents))
    return path


def audited(ledger, name, files):
    """Each set's flagged items, and every candidate's measures."""
    kept, judge = [], scoring.with_paraphrases

    def noting(probes, judged, found):
        kept.append(found.join(probes.fields["field_row", "set", "item"], "field_row"))
        return judge(probes, judged, found)

    scoring.with_paraphrases = noting
    result = ledger.audit(name, files, splits=False, paraphrase=True)
    scoring.with_paraphrases = judge
    return [{hit["item"]: hit["verdict"] for hit in each.hits} for each in result.sets], kept[0]


def choose(reworded, innocent, items):
    """The weights that flag most of the choosing part, at 1% of false alarms there."""
    even = (pl.col("set") == 0) & (pl.col("item") % 2 == 0)
    for weights in itertools.product((0, 0.1, 0.2, 0.3, 0.4), (0, 0.1, 0.2, 0.3)):
        best = scoring.score(*weights).max().alias("score")
        alarms = innocent.filter(even).group_by("item").agg(best)["score"].sort(descending=True)
        threshold = alarms[items // 2 // 100]
        flagged = reworded.group_by("set", "item").agg(best).filter(pl.col("score") > threshold)
        yield len(flagged.filter(even | (pl.col("set") == 3))), weights, round(threshold, 3)


def main():
    data = arguments(__doc__).data
    evals, files = data / "evals", [data / "evals" / name for name in SETS]
    rewordings = [
        [r["text"] for r in records(evals / "contaminated" / name)] for name in SETS.values()
    ]
    questions = [each["question"] for each in records(evals / "gsm8k/train.jsonl")]
    with tempfile.TemporaryDirectory() as folder:
        work, ledger = Path(folder), Ledger(Path(folder) / "ledger")
        for name, texts in (("reworded", itertools.chain(*rewordings)), ("innocent", questions)):
            corpus = planted(
                data / "corpus", list(filter(str.strip, texts)), work / f"{name}.jsonl"
            )
            ledger.ingest(corpus, name, tokenizer="bytes", dedup="off", pii="off", split="100")
        found, reworded = audited(ledger, "reworded", files)
        alarms, innocent = audited(ledger, "innocent", files)
        print("best on the choosing part:", sorted(choose(reworded, innocent, 1319))[-4:])
        ingest = dataledger(work / "timed", "ingest", data / "corpus", "--name=web")
        items = work / "items.jsonl"
        items.write_text("".join(json.dumps({"question": q}) + "\n" for q in questions[:3000]))
        audit = dataledger(
            work / "timed", "audit", "web", "--against", items, "--no-splits", "--paraphrase"
        )
    print(
        "| set | reworded | flagged | of them lexically | flagged with none planted |\n"
        + "|---" * 5
        + "|"
    )
    shares = []
    for name, texts, hits, false in zip(SETS, rewordings, found, alarms, strict=True):
        own = [item for item, text in enumerate(texts) if text.strip()]
        shares.append([item in hits for item in own])
        lexical = sum(hits.get(item, "paraphrase") != "paraphrase" for item in own) / len(own)
        print(
            f"| {name} | {len(own)} | {sum(shares[-1]) / len(own):.1%} | {lexical:.1%} |"
            f" {len(false) / len(texts):.1%} |"
        )
    print(
        f"odd GSM8K items: {sum(i % 2 for i in found[0]) / 659:.1%},"
        f" {sum(i % 2 for i in alarms[0]) / 659:.1%} false"
    )
    pooled = list(itertools.chain(*shares[:3]))
    target("GSM8K, sociology and algebra flagged", sum(pooled) / len(pooled), least=0.85)
    target("GSM8K false alarms", len(alarms[0]) / 1319, most=0.02)
    target(
        f"3,000 items ({audit.seconds:.0f} s) over the ingest",
        audit.seconds / ingest.seconds,
        most=15,
    )
    finish()


if __name__ == "__main__":
    main()
