"""See to it that the data of a measured run has its sample of token windows."""

from dataledger.execution import Execution
from dataledger.model.manifest import Ref
from dataledger.staging import counting, window_sample
from dataledger.storage import files
from dataledger.store import revisions, runs, seen, tokenizers
from dataledger.store.root import Store


def ensure(store: Store, name: str, execution: Execution) -> None:
    """Take the sample for a run that is measured, unless it is taken or its data is gone."""
    event = runs.find(store, name)
    facts, pin = event.facts, tokenizers.known(store, event.facts.tokenizer_revision or "")
    wanted = facts.read_revisions
    is_measured = facts.seen or runs.seen_folder(store, name).exists()
    if not (is_measured and wanted and pin and store.writable) or seen.reference_file(store, facts):
        return
    if not all(revisions.holds(store, each) for each in wanted):
        return
    lock = store.lock_path(f"windows-{files.sha256(files.canonical([wanted, pin.revision]))[:32]}")
    with files.locked(lock), store.writing():
        if not seen.reference_file(store, facts):
            refs = [Ref(each, "") for each in wanted]
            shards = [shard for ref in refs for shard in revisions.shards(store, ref)]
            with counting.counting_pass(store, shards, pin, execution, window_sample.__name__) as (
                executor,
                counter,
            ):
                window_sample.take(store, refs, executor, counter)
    seen.share_watch_list(store, name, facts)
