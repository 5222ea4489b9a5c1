"""Random sequences of commands, beside a model that knows each name's documents.

A command may meet a full disk, or a takedown by someone else, at a random point of its work.
"""

import errno
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from conftest import column, jsonl, prose
from stored_text import stored_texts

from dataledger import Ledger, LedgerError, steps
from dataledger.engine.executor import Executor
from dataledger.errors import UnfinishedError
from dataledger.model.events import TakedownEvent
from dataledger.storage import files
from dataledger.store.root import Store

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


@contextmanager
def at_point(number, action):
    """Call `action` when this thread starts its so manieth stage or file, if it gets that far."""
    left, thread = iter(range(number, -1000, -1)), threading.get_ident()

    def counted(function):
        def call(*arguments, **keywords):
            if threading.get_ident() == thread and next(left) == 0:
                action()
            return function(*arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Executor, "flow", counted(Executor.flow))
        patch.setattr(files, "draft", counted(files.draft))
        yield


def full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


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
        train = [self._held(name, ":train") for name in parts]
        if len(parts) == 2 and train[0] - train[1] and train[1] - train[0]:
            self.ledger.mix(dict.fromkeys(sorted(parts), 1), f"n{self.turn}")
            self.mixtures[f"n{self.turn}"] = parts
            self.names[f"n{self.turn}"] = set().union(*map(self.names.get, parts))

    def audit(self):
        name = self._dataset()
        quoted = self.draw.choice(sorted(self._held(name, ":train")))
        quiz = [record(quoted)["text"][100:400], prose("quiz", 30)]
        self.ledger.audit(name, jsonl(self.folder / f"quiz{self.turn}.jsonl", quiz))

    def export(self):
        name = self.draw.choice(sorted(self.names))
        out = self.folder / f"out{self.turn}"
        if not out.exists():
            self.ledger.export(name, out, "jsonl")
        assert str(out) in column(self.ledger, "SELECT path FROM exports")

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
            try:
                self.ledger.takedown(where, "asked", yes=True)
            except UnfinishedError:
                self.ledger.takedown(where, "asked", yes=True)
            self._erase(number)

    def _erase(self, number):
        self.erased.add(number)
        for numbers in (*self.names.values(), *self.retired.values()):
            numbers.discard(number)

    def failing(self, command):
        """Meet a full disk, and then run the same command again."""
        before, state = Store(self.ledger.path).journal.last_number(), self.draw.getstate()
        try:
            with at_point(random.Random(str(state)).randrange(8), full_disk):
                return command()
        except OSError:
            assert Store(self.ledger.path).journal.last_number() == before
            assert not (self.folder / f"out{self.turn}").exists()
        self.check()
        self.draw.setstate(state)
        return command()

    def overtaken(self, command):
        """Let a takedown commit while the command runs. The command is refused, or sees it."""
        if not (held := sorted(set().union(*self.names.values()) & set(range(DOCUMENTS)))):
            return
        number = self.draw.choice(held)
        other, journal = Ledger(self.ledger.path), Store(self.ledger.path).journal
        known, started = len(journal.events(TakedownEvent)), []

        def take_down():
            started.append(pool.submit(other.takedown, f"source_id = '{number}'", "x", yes=True))
            while len(journal.events(TakedownEvent)) == known and not started[0].done():
                time.sleep(0.01)

        with ThreadPoolExecutor(1) as pool, at_point(self.draw.randrange(4), take_down):
            try:
                command()
            except LedgerError as error:
                assert started and "takedown" in str(error)
        if started:
            assert started[0].result().done
            self._erase(number)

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
    "export",
    "run",
    "retire",
    "restore",
    "gc",
    "takedown",
    "takedown",
]
READING_TEXT = ("ingest", "append", "derive", "mix", "audit", "spans", "export")


def play(folder, seed, turns):
    model = Model(folder, seed)
    deck = model.draw.sample(COMMANDS * (1 + turns // len(COMMANDS)), turns)
    for model.turn, name in enumerate(["ingest", "ingest", *deck]):
        command, trouble = getattr(model, name), model.draw.randrange(3) if model.turn > 1 else 0
        if trouble == 1 and name not in ("restore", "gc"):
            model.failing(command)
        elif trouble == 2 and name in READING_TEXT:
            model.overtaken(command)
        else:
            command()
        model.check()
    model.ledger.rebuild()
    model.check()


@pytest.mark.parametrize("seed", [0])
@pytest.mark.slow
def test_exactly_the_expected_documents_remain(tmp_path, seed):
    play(tmp_path, seed, 12)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(1, 21))
def test_longer_sequences(tmp_path, seed):
    play(tmp_path, seed, 30)
