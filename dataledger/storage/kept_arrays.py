"""Arrays that take a while to make, kept on disk for any process to map."""

import hashlib
import sys
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path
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


def kept(module: str, key: str, make: Callable[[], Arrays], home: Path | None = None) -> Arrays:
    """The arrays that `make` returns, which callers must not change.

    They must depend only on the `key` and the `module`'s code. By default they lie in the user's
    cache folder. They are made again if missing or damaged, so they may be deleted at any time.
    """
    folder = home or user_cache_path("dataledger")
    folder /= f"{module.rpartition('.')[2]}-{_digest(module, key)}"
    with suppress(OSError, ValueError):
        checksums = msgspec.json.decode((folder / _CHECKSUMS).read_bytes(), type=dict[str, str])
        paths = {name: folder / f"{name}.npy" for name in checksums}
        if all(_checksum(paths[name]) == checksums[name] for name in checksums):
            return {name: np.asarray(np.load(path, "r")) for name, path in paths.items()}
    arrays, checksums = make(), {}
    with suppress(OSError):
        for name, array in arrays.items():
            with files.draft(folder) as draft, draft.open("wb") as file:
                np.save(file, array)
                file.flush()
                checksums[name] = _checksum(draft)
                draft.replace(folder / f"{name}.npy")
        files.overwrite(folder / _CHECKSUMS, msgspec.json.encode(checksums))
    return arrays
