"""A kernel means the same as Python, which is how a new install runs it on little data."""

import ast
import copy
import importlib
import inspect
import os
import pkgutil
import subprocess
import sys
from functools import cache
from types import FunctionType

import numpy as np
import pytest
import test_counters
from conftest import ROOT, SAMPLES, jsonl, leaky, prose

import dataledger.text
from dataledger.text import english, kernel, retrieval
from dataledger.text.batch import Texts
from dataledger.text.spelling import Speller
from dataledger.text.tokens import Tokenizer
from dataledger.text.words import words

ODD = [
    "Mail ann@corp.example.org, call +44 20 7946 0958 or (212) 555-0187; card 4111 1111 1111 1111.",
    "api_key = 'Zx9Qw8Er7Ty6Ui5Op4As3Df2' ghp_" + "aB3" * 12 + " 2a00:1450:4001:81b::200e 8.8.4.4",
    "passport no: X1234567, 계좌 110-123-456789, https://x.org/?to=ann%40corp.org&tel=1+555+0187",
    "-----BEGIN RSA PRIVATE KEY-----\nMIIBOgIBAAJBAKj34GkxFhD90vcNLYLInFEX6Ppy1tPf9Cnzj4p4WGeKLs1Pt8Qu",
    "ALL IN CAPITALS, AS A HEADLINE IS: THE RIVER ROSE OVERNIGHT AND THE BRIDGE WAS CLOSED " * 3,
    "Cafe\u0301 ﬁnal ㍿ ㌀ Straße İstanbul 𝐀𝐁𝐂 😀 ½ 日本語の文章です。這是中文。ภาษาไทยไม่มีช่องว่าง "
    * 4,
    "ދިވެހި ބަހަކީ ދިވެހިރާއްޖޭގެ ރަސްމީ ބަހެވެ " * 6,
    "Это русский текст о реке и о мосте. Αυτό είναι ελληνικό κείμενο. यह हिंदी का पाठ है। " * 5,
    "I don't know... it's $5.50 (or 3km) -- see example.org/a-b, e.g. \"Mr. O'Neil's\" we'll\n- a\n- a\n#x",
    "aaaa " * 80,
    "e\u0301 one\n\n\n\ntwo e\u0301",
    "internationalisation notwithstanding extraordinarily counterproductive",
]


def same(a, b):
    if isinstance(a, tuple):
        return all(map(same, a, b))
    return a is b or np.array_equal(a, b, equal_nan=np.asarray(a).dtype.kind == "f")


def writable_copy(value):
    if isinstance(value, np.ndarray):
        return value.copy() if value.flags.writeable else value
    if isinstance(value, tuple):
        parts = map(writable_copy, value)
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    return copy.copy(value)


class Watch(ast.NodeTransformer):
    """Passes each sum, product and shift through `watched`, unless it is cast at once."""

    def visit_Call(self, node):
        if ast.unparse(node.func) in ("np.uint8", "np.uint32") and isinstance(
            node.args[0], ast.BinOp
        ):
            return node
        return self.generic_visit(node)

    def visit_AugAssign(self, node):
        value = ast.BinOp(
            ast.parse(ast.unparse(node.target), mode="eval").body, node.op, node.value
        )
        is_stored = isinstance(node.target, ast.Subscript)
        return (
            self.generic_visit(node) if is_stored else ast.Assign([node.target], self.visit(value))
        )

    def visit_BinOp(self, node):
        text, node = ast.unparse(node), self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.LShift):
            return ast.Call(ast.Name("watched", ast.Load()), [node, ast.Constant(text)], [])
        return node


@pytest.fixture
def narrow(monkeypatch):
    """The sums that NumPy made in fewer than 64 bits. Numba makes all in 64, so these may differ."""
    found = set()

    def watched(value, text):
        if isinstance(value, np.generic) and value.itemsize < 8:
            found.add(text)
        return value

    @cache
    def code_of(function):
        [tree] = ast.parse(inspect.getsource(function)).body
        tree.decorator_list, tree.returns = [], None
        source = ast.unparse(ast.fix_missing_locations(Watch().visit(tree)))
        exec(source, function.__globals__, made := {})
        return made[function.__name__].__code__

    @cache
    def functions(module):
        names = vars(sys.modules[module]) | {"watched": watched}
        kernels = {name: each for name, each in names.items() if isinstance(each, kernel._Kernel)}
        names |= {
            name: FunctionType(code_of(each._function), names)
            if each.module == module
            else functions(each.module)[name]
            for name, each in kernels.items()
        }
        return names

    def interpreted(self, *arguments):
        with np.errstate(all="ignore"):
            return functions(self._function.__module__)[self._function.__name__](*arguments)

    monkeypatch.setattr(kernel._Kernel, "interpreted", interpreted)
    return found


@pytest.fixture
def checked(monkeypatch):
    """Runs each call with little data both ways, and gives the kernels that were so checked."""
    compiled, seen = kernel._Kernel.__call__, set()

    def both(self, *arguments):
        if len(arguments[0]) > 30_000:
            return compiled(self, *arguments)
        twins = writable_copy(arguments)
        result, plain = compiled(self, *arguments), self.interpreted(*twins)
        if self._function.__name__ == "split":  # Its marks of the texts' ends are set later.
            twins[4][arguments[1]] = arguments[4][arguments[1]]
        assert result == (plain or 0) and same(arguments, twins), self._function
        seen.add(self._function.__code__)
        return result

    monkeypatch.setattr(kernel._Kernel, "__call__", both)
    return seen


def unreached(checked):
    """The kernels that were neither called, nor are named by one that was."""
    every = {}
    for found in pkgutil.walk_packages(dataledger.text.__path__, "dataledger.text."):
        for each in vars(importlib.import_module(found.name)).values():
            if isinstance(each, kernel._Kernel):
                every[each._function.__code__] = each._function
    waiting = list(checked)
    while waiting:
        if function := every.pop(waiting.pop(), None):
            named = map(function.__globals__.get, function.__code__.co_names)
            waiting += [
                each._function.__code__ for each in named if isinstance(each, kernel._Kernel)
            ]
    return sorted(code.co_name for code in every)


@pytest.mark.slow
def test_every_kernel_gives_the_same_arrays(checked, narrow, ingest, ledger, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    near = [prose(1, 60) + " more" * n for n in range(4)]
    ingest([*leaky(0)[::6], *near, *ODD], split="60/20/20", spans=True)
    ingest(SAMPLES / "corpus", "demo", split="80/10/10")
    ingest(ODD, "odd")
    quiz = jsonl(tmp_path / "quiz.jsonl", [prose(1, 60), prose(1, 40) + " " + prose(2, 15), *ODD])
    assert not ledger.audit("web", quiz).passed
    texts = test_counters.random_texts(150)
    for family in ("gpt2", "neox", "smollm2", "llama3", "o200k", "cl100k_base", "t5"):
        Tokenizer(test_counters.FILES[family]()).count([*texts, *ODD])
    Speller([b"a", "한국어 문장".encode()]).texts([np.array([0, 1, 1, 0])])
    english.ngram_characters(english.tokens(Texts.of([*ODD, *texts])))
    found = words(Texts.of([*near, *ODD]))
    queries = retrieval.queries_of(found, np.zeros(1 << retrieval.BUCKET_BITS, np.int64))
    best, places = np.zeros((len(found), 3)), np.full((len(found), 3, 2), -1)
    buckets = retrieval.buckets_of(found.hashes)
    retrieval.scan(buckets, queries, found.offsets, np.arange(len(found)), best, places)
    retrieval.cosines(buckets, queries, 0, found.offsets)
    assert (sorted(narrow), unreached(checked)) == ([], [])


@pytest.mark.slow
def test_the_first_command_compiles_nothing(ingest, tmp_path):
    empty = {"XDG_CACHE_HOME": str(tmp_path / "cache")}

    def first(*words):
        command = [sys.executable, "-m", "dataledger", "--ledger", tmp_path / "new", "ingest"]
        return subprocess.run(
            [*command, *words, "--name=demo", "--tokenizer=bytes", "--split=80/10/10"],
            env=os.environ | empty, cwd=ROOT, capture_output=True, text=True, check=True,
        )  # fmt: skip

    done = first("samples/corpus")
    assert ingest(SAMPLES / "corpus", split="80/10/10").revision[:12] in done.stdout
    assert (done.stderr, list(tmp_path.glob("cache/dataledger/kernels/*"))) == ("", [])
