"""Kernels are kept as machine code, and a later process calls them without Numba."""

import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from dataledger.text.kernel import kernel

KERNELS = """
from dataledger.text.kernel import kernel

STEP = {step}

@kernel
def total(numbers):
    found = 0
    for number in numbers:
        found += STEP * number
    return found
"""
PROGRAM = """
import sys, numpy, own_kernels
print(own_kernels.total(numpy.ones(200_000, int)), "numba" in sys.modules)
"""


class Settings(NamedTuple):
    is_doubled: bool
    factors: np.ndarray
    offset: int
    is_negated: bool
    scale: float


@kernel
def scaled(rows, settings, is_reversed, out):
    for row in range(len(rows)):
        value = rows[row, 1] * settings.factors[row] * settings.scale + settings.offset
        value *= (2 if settings.is_doubled else 1) * (-1 if settings.is_negated else 1)
        out[len(out) - 1 - row if is_reversed else row] = value
    return settings.offset - len(rows)


@kernel
def refusing(numbers):
    if numbers[0]:
        raise ValueError


@pytest.mark.parametrize("step", [1, -2])
def test_arguments_of_every_kind_arrive_as_they_were_given(step):
    rows = np.arange(24, dtype=np.uint16).reshape(8, 3)[::step]
    factors = np.frombuffer(b"x" + np.arange(len(rows)).tobytes(), np.int64, offset=1)
    for doubled, negated, flipped in np.random.default_rng(0).integers(0, 2, (8, 3)).astype(bool):
        settings, out = (
            Settings(doubled, factors, np.int64(-(2**40)), bool(negated), 0.5),
            np.zeros(len(rows)),
        )
        assert scaled(rows, settings, flipped, out) == -(2**40) - len(rows)
        expected = (rows[:, 1] * factors / 2 - 2**40) * (1 + doubled) * (1 - 2 * negated)
        assert out.tolist() == expected[:: -1 if flipped else 1].tolist()


def test_an_exception_in_a_kernel_is_not_lost():
    refusing(np.zeros(1))
    with pytest.raises(RuntimeError, match="kernel raised"):
        refusing(np.ones(1))


@pytest.fixture
def run(tmp_path):
    """Gives the sum that the program prints with some cache folder, and whether it loaded Numba."""
    (tmp_path / "own_kernels.py").write_text(KERNELS.format(step=1))
    (tmp_path / "runtime").mkdir(mode=0o700)

    def run(cache, **more):
        folders = {"XDG_CACHE_HOME": str(cache), "XDG_RUNTIME_DIR": str(tmp_path / "runtime")}
        environment = os.environ | folders | {"PYTHONDONTWRITEBYTECODE": "1", **more}
        command = [sys.executable, "-W", "error", "-c", PROGRAM]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).split()

    return run


@pytest.mark.slow
def test_code_is_compiled_again_only_if_it_changed_or_was_lost(run, tmp_path):
    cache = tmp_path / "cache"
    assert [run(cache), run(cache)] == [["200000", "True"], ["200000", "False"]]
    [code] = tmp_path.rglob("code.npy")
    assert code.is_relative_to(cache)
    code.write_bytes(code.read_bytes()[:-100] + bytes(100))
    assert [run(cache), run(cache)] == [["200000", "True"], ["200000", "False"]]
    (tmp_path / "own_kernels.py").write_text(KERNELS.format(step=3))
    assert run(cache) == ["600000", "True"]


@pytest.mark.slow
def test_code_is_kept_though_the_cache_folder_takes_no_files(run, tmp_path):
    cache = tmp_path / "own_kernels.py" / "no folder can be made in a file"
    assert [run(cache), run(cache)] == [["200000", "True"], ["200000", "False"]]
    assert len(list((tmp_path / "runtime").rglob("code.npy"))) == 1


@pytest.mark.slow
def test_a_kernel_runs_though_its_code_can_be_kept_nowhere(run, tmp_path):
    (tmp_path / "runtime" / "dataledger").touch()
    cache = tmp_path / "own_kernels.py" / "no folder can be made in a file"
    assert run(cache) == ["200000", "True"]
    assert not list(tmp_path.rglob("code.npy"))


@pytest.mark.slow
def test_with_numba_turned_off_a_kernel_runs_as_python(run, tmp_path):
    assert run(tmp_path / "cache", NUMBA_DISABLE_JIT="1")[0] == "200000"
    assert not list(tmp_path.rglob("code.npy"))
