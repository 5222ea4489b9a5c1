"""datatrove's verdicts on a JSONL file, by filter and for the chain, with the chain's seconds."""

import json
import sys
import time

from datatrove.data import Document
from datatrove.pipeline import filters


def passes(steps, text):
    document = Document(text, "")
    return all(step.filter(document) is True for step in steps)


with open(sys.argv[1]) as file:  # noqa: PTH123
    texts = [json.loads(line)["text"] for line in file]
gopher = [filters.GopherRepetitionFilter(), filters.GopherQualityFilter()]
fineweb = [filters.FineWebQualityFilter()]
chains = {
    "gopher": gopher,
    "c4": [filters.C4QualityFilter()],
    "fineweb": fineweb,
    "chain": [*gopher, filters.C4QualityFilter(filter_no_terminal_punct=False), *fineweb],
}
verdicts = {}
for name, steps in chains.items():
    start = time.perf_counter()
    verdicts[name] = [passes(steps, text) for text in texts]
print(json.dumps({"verdicts": verdicts, "seconds": time.perf_counter() - start}))
