"""`spans` beside the ingest, at ten times the corpus, and beside a suffix array."""

import json
import tempfile
from pathlib import Path

import generated
import pyarrow as pa
from harness import arguments, dataledger, finish, measured, peer, target

TIMES = 10
SUFFIX_ARRAY = """
import sys, numpy, pydivsufsort
text = numpy.fromfile(sys.argv[1], numpy.uint8)
common = pydivsufsort.kasai(text, pydivsufsort.divsufsort(text))
print((common >= 250).sum())
"""


def timed(work, corpus):
    ingest = dataledger(work, "ingest", corpus, "--name=web")
    spans = dataledger(work, "spans", "web", "--memory-limit=2GB")
    print(
        f"ingest {ingest.seconds:.1f} s;"
        f" spans {spans.seconds:.1f} s, {spans.peak_bytes / 1e9:.2f} GB"
    )
    return ingest, spans


def suffix_array(corpus, path):
    """libdivsufsort and the common prefixes: the core of exact-substring deduplication."""
    with path.open("wb") as out:
        for file in sorted(corpus.iterdir()):
            for line in pa.input_stream(file).read().rstrip().split(b"\n"):
                out.write(json.loads(line)["text"].encode())
    return measured([peer("pydivsufsort", "pydivsufsort==0.0.23"), "-c", SUFFIX_ARRAY, path])


def main():
    corpus = arguments(__doc__).data / "corpus"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        ingest, once = timed(work / "once", corpus)
        target("spans over the ingest", once.seconds / ingest.seconds, most=1)
        other = suffix_array(corpus, work / "text")
        print(f"suffix array {other.seconds:.1f} s, {other.peak_bytes / 1e9:.2f} GB")
        target("the suffix array over spans", other.seconds / once.seconds, least=3)
        (work / "copies").mkdir()
        generated.copies(corpus, work / "copies", TIMES)
        _, more = timed(work / "more", work / "copies")
        target("time, ten times over once", more.seconds / once.seconds, most=11)
        target("peak GB at ten times", more.peak_bytes / 1e9, most=2)
    finish()


if __name__ == "__main__":
    main()
