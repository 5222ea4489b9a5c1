"""Corpora that the benchmarks make for themselves, from seeds."""

import itertools
import json
import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WORD = re.compile(r"([\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+)")
_RING = 16


def _write(path, lines):
    with pa.output_stream(path) as file:
        for line in lines:
            file.write((json.dumps(line, ensure_ascii=False) + "\n").encode())


def _joined(words, ids, offsets, separator):
    lists = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), words.take(ids))
    return pc.binary_join(lists, separator).to_pylist()


def copies(corpus, folder, times):
    """The corpus `times` over, each time with every word swapped for another one.

    Words stand in rings of one script and like frequency, and copy k turns each ring by k. So the
    copies differ, while each has the duplicates and the word frequencies of the first.
    """
    numbers, files = defaultdict(itertools.count().__next__), {}
    for path in sorted(corpus.iterdir()):
        records = list(map(json.loads, pa.input_stream(path).read().rstrip().split(b"\n")))
        split = [_WORD.split(record.pop("text")) for record in records]
        ids = np.fromiter(map(numbers.__getitem__, itertools.chain(*split)), np.int32)
        files[path.name] = records, ids, np.cumsum([0, *map(len, split)])
    pieces, scripts = list(numbers), defaultdict(list)
    counts = sum(np.bincount(ids, minlength=len(pieces)) for _, ids, _ in files.values())
    for number in np.argsort(-counts, kind="stable"):
        if _WORD.fullmatch(pieces[number]):
            scripts[ord(pieces[number][0]).bit_length()].append(number)
    for copy in range(times):
        swapped = np.arange(len(pieces))
        for members in scripts.values():
            rings = np.reshape(members[: len(members) // _RING * _RING], (-1, _RING)).astype(int)
            swapped[rings] = np.roll(rings, copy, axis=1)
        words = pa.array(pieces).take(swapped)
        for name, (records, ids, offsets) in files.items():
            texts = zip(records, _joined(words, ids, offsets, ""), strict=True)
            lines = (record | {"id": f"{copy}/{record['id']}", "text": t} for record, t in texts)
            _write(folder / f"{copy}-{name}", lines)


def random_texts(seed, count, length):
    """Texts of made-up words."""
    letters = np.random.default_rng(0).integers(97, 123, (20_000, 5), np.uint8)
    words = pa.array([row.tobytes().decode() for row in letters])
    ids = np.random.default_rng(seed).integers(len(words), size=count * length)
    return _joined(words, ids, np.arange(count + 1) * length, " ")


def short_documents(path, count):
    """Twelve words each; one in twenty is a copy of another, and one in twenty a near copy."""
    with path.open("w") as file:
        for first in range(0, count, 100_000):
            texts = random_texts(first, 90_000, 12)
            texts += texts[:5000] + [f"{text} more" for text in texts[5000:10_000]]
            file.writelines(f'{{"id": {first + i}, "text": "{t}"}}\n' for i, t in enumerate(texts))


def pages(path, count, shared, own):
    """Pages that start with the same `shared` words, and end with `own` words of their own."""
    [header] = random_texts(1, 1, shared)
    _write(path, ({"text": f"{header} {text}"} for text in random_texts(2, count, own)))
