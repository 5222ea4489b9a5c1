"""A folder on a disk or an object store, which any worker can open from its address."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import xxhash
from pyarrow import fs

from dataledger.errors import LedgerError
from dataledger.storage import files, traffic

_S3_ATTEMPTS = 8
"""The waits between them double, to about a minute in all."""


def filesystem_at(address: str) -> tuple[fs.FileSystem, str]:
    """As Arrow reads an address, but that S3 is tried for longer than Arrow's six seconds."""
    system, path = fs.FileSystem.from_uri(address)
    if system.type_name == "s3":
        attempts = os.environ.get("AWS_MAX_ATTEMPTS", "")
        retries = fs.AwsStandardS3RetryStrategy(
            int(attempts) if attempts.isdecimal() else _S3_ATTEMPTS
        )
        remake, (options,) = system.__reduce__()
        system = remake(options | {"retry_strategy": retries})
    return system, path


@cache
def _filesystem(address: str) -> tuple[fs.FileSystem, str]:
    # On S3, a small file then takes one request in place of three.
    option = f"{'&' if '?' in address else '?'}allow_delayed_open=true"
    try:
        system, path = filesystem_at(address + option * address.startswith("s3:"))
    except pa.ArrowException as error:
        raise LedgerError(f"{address} is no folder or s3:// address ({error}).") from None
    return system, path


def file_sha256(stream: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := stream.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


@dataclass(frozen=True)
class Folder:
    """`address` is an absolute path or a URI; names are relative to `prefix` within it."""

    address: str
    prefix: str = ""

    def __truediv__(self, folder: str) -> "Folder":
        return Folder(self.address, f"{self.prefix}{folder}/")

    @property
    def is_local(self) -> bool:
        return self.address.startswith("/")

    def locate(self, name: str = "") -> tuple[fs.FileSystem, str]:
        local = (fs.LocalFileSystem(), self.address)
        system, base = local if self.is_local else _filesystem(self.address)
        return system, f"{base}/{self.prefix}{name}".rstrip("/")

    def shown(self, name: str) -> str:
        base = self.address if self.is_local else self.address.partition("?")[0]
        return f"{base}/{self.prefix}{name}"

    def uri(self, name: str) -> str:
        """A file's whole address, which unlike `shown` has the store's options."""
        _, mark, query = ("", "", "") if self.is_local else self.address.partition("?")
        return self.shown(name) + mark + query

    def open(self, name: str) -> pa.NativeFile:
        system, path = self.locate(name)
        traffic.count_open()
        return system.open_input_file(path)

    def listing(self) -> dict[str, int]:
        """The size of every file below this folder, by name."""
        system, path = self.locate()
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
        return {info.path[len(path) + 1 :]: info.size for info in found if info.is_file}

    def delete(self, name: str) -> None:
        system, path = self.locate(name)
        system.delete_file(path)

    def clear(self) -> None:
        system, path = self.locate()
        with suppress(FileNotFoundError):
            system.delete_dir(path)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A local file to fill, and then hand to `place`."""
        folder = Path(self.locate()[1] if self.is_local else tempfile.gettempdir())
        traffic.count_open()
        with files.draft(folder) as path:
            yield path

    def place(self, draft: Path, name: str, *, lasting: bool = False) -> None:
        """Make a draft appear whole under `name`; a lasting one is flushed to the disk."""
        system, path = self.locate(name)
        if self.is_local and lasting:
            files.publish(draft, Path(path))
        elif self.is_local:
            draft.replace(path)
        elif lasting:
            # An upload that is interrupted still leaves an object, so it must not bear the name.
            self._upload(draft, draft.name)
            system.move(self.locate(draft.name)[1], path)
        else:
            self._upload(draft, name)

    def _upload(self, draft: Path, name: str) -> None:
        """Not fs.copy_files, which leaves closing to a destructor and so hides a failed upload."""
        system, path = self.locate(name)
        with draft.open("rb") as source, system.open_output_stream(path, None) as target:
            shutil.copyfileobj(source, target, 1 << 20)

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        system, path = self.locate(name)
        size: int | None = system.get_file_info(path).size
        return size

    def write(self, name: str, data: bytes | memoryview) -> None:
        with self.draft() as path:
            path.write_bytes(data)
            self.place(path, name)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return bytes(file.read())

    def checksum(self, name: str) -> str:
        """A quick hash, to tell a working file that a power cut has torn."""
        digest = xxhash.xxh3_64()
        with self.open(name) as file:
            while chunk := file.read(1 << 18):
                digest.update(chunk)
        return digest.hexdigest()

    @contextmanager
    def writer(self, name: str, schema: pa.Schema) -> Iterator[pa.ipc.RecordBatchFileWriter]:
        """Write an Arrow file, which appears only if the block ends well."""
        with self.draft() as path:
            with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
                yield writer
            self.place(path, name)

    def write_table(self, name: str, table: pa.Table) -> None:
        with self.writer(name, table.schema) as writer:
            writer.write_table(table)

    def batches(
        self, name: str, columns: Sequence[str] = (), only: Sequence[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Read an Arrow file, touching only the columns and the batches that are asked for."""
        with self.open(name) as file:
            names = pa.ipc.open_file(file).schema.names if columns else []
            fields = [names.index(column) for column in columns] or None
            options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
            reader = pa.ipc.open_file(file, options=options)
            for index in range(reader.num_record_batches) if only is None else only:
                yield reader.get_batch(index)

    def table(self, name: str) -> pa.Table:
        with self.open(name) as file:
            return pa.ipc.open_file(file).read_all()
