"""Arrays that take a while to make, kept on disk for any process to map."""

import hashlib
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path, user_runtime_path
from xxhash import xxh3_64, xxh3_128_hexdigest

from dataledger.storage import files
from dataledger.version import __version__

Arrays = Mapping[str, NDArray[Any]]
_CHECKSUMS = "checksums.json"


def _checksum(path: Path) -> str:
    hash_kind: Any = xxh3_64
    with path.open("rb") as file:
        return str(hashlib.file_digest(file, hash_kind).hexdigest())


def _digest(module: str, key: str) -> str:
    """A package's code is that of all its modules."""
    own = Path(str(sys.modules[module].__file__))
    sources = sorted(own.parent.glob("*.py")) if own.stem == "__init__" else [own]
    versions = f"{__version__} {unicodedata.unidata_version} {key}".encode()
    return xxh3_128_hexdigest(versions + b"".join(source.read_bytes() for source in sources))


def with_spare(home: Path) -> Iterator[Path]:
    """The folders to try in turn: `home`, and then a private temporary one.

    The second is made only once it is asked for, and is left out if that fails.
    """
    yield home
    try:
        with warnings.catch_warnings(action="ignore"):  # It warns if $XDG_RUNTIME_DIR is not set.
            spare = user_runtime_path("dataledger", ensure_exists=True)
    except OSError:
        return
    yield spare


def _read(folder: Path) -> Arrays:
    checksums = msgspec.json.decode((folder / _CHECKSUMS).read_bytes(), type=dict[str, str])
    paths = {name: folder / f"{name}.npy" for name in checksums}
    if any(_checksum(paths[name]) != checksums[name] for name in checksums):
        raise ValueError(f"{folder} is damaged.")
    return {name: np.asarray(np.load(path, "r")) for name, path in paths.items()}


def _write(folder: Path, arrays: Arrays) -> None:
    checksums = {}
    for name, array in arrays.items():
        with files.draft(folder) as draft, draft.open("wb") as file:
            np.save(file, array)
            file.flush()
            checksums[name] = _checksum(draft)
            draft.replace(folder / f"{name}.npy")
    files.overwrite(folder / _CHECKSUMS, msgspec.json.encode(checksums))


def kept(module: str, key: str, make: Callable[[], Arrays], homes: Iterable[Path] = ()) -> Arrays:
    """The arrays that `make` returns, which callers must not change.

    They must depend only on the `key` and the `module`'s code. They are written to the first of
    the `homes` that can be written: by default the user's cache folder, or else its spare. They are
    made again if missing or damaged, so they may be deleted at any time.
    """
    name, folders = f"{module.rpartition('.')[2]}-{_digest(module, key)}", []
    for home in homes or with_spare(user_cache_path("dataledger")):
        folders.append(home / name)
        with suppress(OSError, ValueError):
            return _read(home / name)
    arrays = make()
    for folder in folders:
        with suppress(OSError):
            _write(folder, arrays)
            break
    return arrays
