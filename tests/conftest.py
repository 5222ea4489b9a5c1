import json
import random
import re
import shutil
from pathlib import Path

import mock_hub
import pytest
from click.testing import CliRunner
from hypothesis import settings

from dataledger import Ledger
from dataledger.cli import main
from dataledger.text import kernel

kernel.INTERPRETED_ITEMS = 0  # The tests are of the compiled kernels, but for test_interpreted.py.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=80)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "samples"
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data is absent")


def prose(seed, length=100):
    """Words that no other seed shares a shingle with."""
    draw = random.Random(seed)
    return " ".join("".join(draw.choices("abcdefghiklmnoprstu", k=5)) for _ in range(length))


def leaky(seed):
    """Stock lines, shared sentences, copies in other capitals, and texts too short for a shingle."""
    draw = random.Random(seed)
    stock, shared = [prose(-n, 25) for n in range(1, 4)], [prose(f"s{n}", 22) for n in range(60)]
    short = [" ".join(word * 3 for word in prose(f"t{n}", 2 + n % 6).split()) for n in range(12)]
    texts = []
    for n in range(160):
        own = [prose(f"{n} {k}", draw.randint(5, 30)) for k in range(draw.randint(0, 2))]
        lines = (
            own + draw.sample(stock, draw.randint(0, 2)) + draw.sample(shared, draw.randint(0, 2))
        )
        texts.append(".\n".join(draw.sample(lines, len(lines))) or "and so on")
    texts += [text.upper() for text in draw.sample(texts, 20)]
    return [*texts, *short, *short, *(f"{prose(text, 9)} {text}" for text in short)]


def jsonl(path, records):
    """Write records, or bare texts, which get the ids d0, d1 and so on."""
    rows = [{"id": f"d{i}", "text": r} if isinstance(r, str) else r for i, r in enumerate(records)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def tokenizer_file(words, specials):
    vocabulary = {word: number for number, word in enumerate([*specials, *words])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": vocabulary[word], "content": word, "special": True, **flags} for word in specials
    ]
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": words[0]}
    return json.dumps(
        {
            "version": "1.0",
            "added_tokens": added,
            "pre_tokenizer": {"type": "Whitespace"},
            "model": model,
        }
    ).encode()


def column(ledger, query, *params):
    return [next(iter(row.values())) for row in ledger.sql(query, params)]


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


@pytest.fixture
def ingest(ledger, tmp_path):
    """Ingest a path or a list of records, counting bytes, with everything in train."""
    made = iter(range(10**6))

    def run(what, name="web", **settings):
        path = jsonl(tmp_path / f"in{next(made)}.jsonl", what) if isinstance(what, list) else what
        return ledger.ingest(path, name, **{"tokenizer": "bytes", "split": "100/0/0", **settings})

    return run


class Printed(str):
    """Output in which a phrase is found wherever lines were wrapped, as that depends on paths."""

    def __contains__(self, phrase):
        return super().__contains__(phrase) or phrase in re.sub(r"\n *", " ", self)


@pytest.fixture
def cli(ledger):
    """Run a command on the test's ledger, and check its exit code."""

    def run(*args, code=0, stdin=None):
        words = ["--ledger", str(ledger.path), *map(str, args)]
        result = CliRunner().invoke(main, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        if "--json" in args and result.stdout:
            return json.loads(result.stdout)
        return Printed(result.output)

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few kilobytes behave as a large file does."""
    from dataledger.readers import json_lines, json_records, parquet, source
    from dataledger.revisions.ingest import inputs, scan

    def shrink():
        for module in (inputs, scan, json_lines, json_records, parquet, source):
            monkeypatch.setattr(module, "BLOCK_BYTES", 3000)

    return shrink


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The client of this process, pointed at a mock."""
    import huggingface_hub
    from huggingface_hub import constants, hf_api

    with mock_hub.serving() as mock:
        template = mock.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", mock.endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(hf_api.api, "endpoint", mock.endpoint)
        huggingface_hub.HfFileSystem.clear_instance_cache()
        yield mock
        huggingface_hub.HfFileSystem.clear_instance_cache()


@pytest.fixture(autouse=True, scope="session")
def one_empty_catalogue(tmp_path_factory):
    """Creating the relations is half of a small test, so each ledger starts from one copy."""
    from dataledger.store.catalogue import generations, stamp
    from dataledger.store.root import Store

    store, generate = Store(tmp_path_factory.mktemp("empty")), generations._generate
    with store.writing():
        made = stamp.stamp_now(store)
        empty = generations.Generation(generate(store, made, None), made)

    def from_empty(store, wanted, start):
        if not start and generations.continues(store, made, wanted):
            start = empty
        return generate(store, wanted, start)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(generations, "_generate", from_empty)
        yield


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    quiet = ("background-networking", "component-update", "sync", "quic")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[f"--disable-{q}" for q in quiet]
        )


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """A ledger that uses every feature. Its tests are of the xdist group `viewer`."""
    import everything

    return everything.built(tmp_path_factory.mktemp("everything"))
