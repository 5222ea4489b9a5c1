"""Random sequences of commands, beside a model that knows each name's documents."""

import random

import pytest
from conftest import column, jsonl, prose
from stored_text import stored_texts

from dataledger import Ledger, steps

DOCUMENTS = 24
FOOTER = f"\n{prose('footer', 12)}"
PLAIN = {"tokenizer": "bytes", "split": "80/20"}


def marker(number):
    return f"marker{number:02}x"


def record(number):
    text = f"{prose(number, 40)} {marker(number)} {prose(f'{number} end', 40)}{FOOTER}"
    return {"id": f"{number}", "text": text, "url": f"https://site{number % 8}.example/{number}"}


@steps.rewrite
def without_footer(docs):
    return docs["text"].str.replace(FOOTER, "", literal=True)


class Model:
    """Each command changes the ledger, and then the model's sets of document numbers."""

    def __init__(self, folder, seed):
        self.folder, self.draw = folder, random.Random(seed)
        self.ledger = Ledger(folder / "ledger")
        self.names, self.mixtures, self.retired, self.erased = {}, {}, {}, set()
        self.turn = 0

    def _file(self):
        """Some documents, of which the last is new to every dataset."""
        numbers = [*self.draw.sample(range(DOCUMENTS), 8), DOCUMENTS + self.turn]
        return jsonl(self.folder / f"{self.turn}.jsonl", map(record, numbers)), set(numbers)

    def _dataset(self):
        return self.draw.choice(sorted(self.names.keys() - self.mixtures.keys()))

    def _held(self, name, split=""):
        return set(map(int, column(self.ledger, "SELECT source_id FROM docs(?)", name + split)))

    def ingest(self):
        file, numbers = self._file()
        self.ledger.ingest(file, f"n{self.turn}", **PLAIN)
        self.names[f"n{self.turn}"] = numbers - self.erased

    def append(self):
        (file, numbers), parent = self._file(), self._dataset()
        self.ledger.ingest(file, f"n{self.turn}", parent=parent, steps=[])
        self.names[f"n{self.turn}"] = self.names[parent] | numbers - self.erased

    def derive(self):
        parent, rewrites = self._dataset(), self.draw.random() < 0.5
        if len(self.names[parent]) > 3:
            gone = min(self.names[parent])
            chain = [without_footer] if rewrites else []
            self.ledger.derive(parent, f"n{self.turn}", where=f"source_id <> '{gone}'", steps=chain)
            self.names[f"n{self.turn}"] = self.names[parent] - {gone}

    def mix(self):
        parts = {self._dataset(), self._dataset()}
        if len(parts) == 2:
            self.ledger.mix(dict.fromkeys(sorted(parts), 1), f"n{self.turn}")
            self.mixtures[f"n{self.turn}"] = parts
            self.names[f"n{self.turn}"] = set().union(*map(self.names.get, parts))

    def audit(self):
        name = self._dataset()
        quoted = self.draw.choice(sorted(self._held(name, ":train")))
        quiz = [record(quoted)["text"][100:400], prose("quiz", 30)]
        self.ledger.audit(name, jsonl(self.folder / f"quiz{self.turn}.jsonl", quiz))

    def spans(self):
        self.ledger.spans(self._dataset(), window=8)

    def run(self):
        self.ledger.add_run(f"r{self.turn}", dataset=self._dataset(), tokens=10**5, params=10**4)

    def retire(self):
        name = self._dataset()
        is_part = any(name in parts for parts in self.mixtures.values())
        is_alone = self.ledger.retire(name, dry_run=True)["names"] == [name]
        if is_alone and not is_part and len(self.names) - len(self.mixtures) > 1:
            self.ledger.retire(name, force=True)
            self.retired[name] = self.names.pop(name)

    def restore(self):
        if self.retired:
            name, numbers = self.retired.popitem()
            self.ledger.retire(name, undo=True)
            self.names[name] = numbers

    def gc(self):
        self.ledger.gc()
        self.retired.clear()

    def takedown(self):
        if held := sorted(self.names[self._dataset()] & set(range(DOCUMENTS))):
            number = self.draw.choice(held)
            where = self.draw.choice([f"text LIKE '%{marker(number)}%'", f"source_id = '{number}'"])
            self.ledger.takedown(where, "asked", yes=True)
            self.erased.add(number)
            for numbers in (*self.names.values(), *self.retired.values()):
                numbers.discard(number)

    def check(self):
        assert {name: self._held(name) for name in self.names} == self.names
        for path, text in stored_texts(self.ledger) if self.erased else ():
            assert not [n for n in self.erased if marker(n) in text], path
        assert Ledger(self.ledger.path).verify().problems == []


COMMANDS = [
    "ingest",
    "append",
    "derive",
    "mix",
    "audit",
    "spans",
    "run",
    "retire",
    "restore",
    "gc",
    "takedown",
    "takedown",
]


def play(folder, seed, turns):
    model = Model(folder, seed)
    deck = model.draw.sample(COMMANDS * (1 + turns // len(COMMANDS)), turns)
    for model.turn, command in enumerate(["ingest", "ingest", *deck]):
        getattr(model, command)()
        model.check()
    model.ledger.rebuild()
    model.check()


@pytest.mark.parametrize("seed", range(2))
def test_exactly_the_expected_documents_remain(tmp_path, seed):
    play(tmp_path, seed, 11)


@pytest.mark.soak
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 22))
def test_longer_sequences(tmp_path, seed):
    play(tmp_path, seed, 30)
