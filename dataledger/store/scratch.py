"""Working files of a command. They outlive a kill, so that the same job can resume from them."""

import logging
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dataledger.storage import files
from dataledger.storage.folder import Folder
from dataledger.store import holders
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles

log = logging.getLogger(__name__)
STORE_NOTE = "store.txt"
"""In a job's local folder: the address of its shared files, so that `gc` can find them."""


def job_lock(store: Store, job: str) -> Path:
    return store.lock_path(f"job-{job}")


@contextmanager
def scratch(store: Store, shard_files: ShardFiles, job: str | None = None) -> Iterator[Folder]:
    """Own a scratch folder. A named job's is kept after a failure; any other is always cleared.

    A user who may only read gets a folder in $TMPDIR, and can run no named job.
    """
    if job:
        store.require_writable()
    if not store.writable:
        with store.writing(), tempfile.TemporaryDirectory(prefix="dataledger-") as folder:
            yield Folder(folder)
        return
    name = job or uuid.uuid4().hex
    shared, local = (
        shard_files.folder / "scratch" / name,
        Folder(shard_files.ledger) / "scratch" / name,
    )
    with ExitStack() as stack:
        stack.enter_context(store.writing())
        if not stack.enter_context(files.locked(job_lock(store, name), wait=False)):
            log.warning("The same job is running in another process; waiting for it.")
            stack.enter_context(files.locked(job_lock(store, name)))
        if shard_files.location:
            holders.register(store, shard_files.location)
        local.write(STORE_NOTE, (shard_files.location or "").encode())
        finished = False
        try:
            yield shared
            finished = True
        finally:
            if finished or not job:
                shared.clear()
                local.clear()
            if not job:
                job_lock(store, name).unlink()
