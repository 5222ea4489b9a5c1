"""What holds of a subset because it held of its parent."""

from msgspec.structs import replace

from dataledger.execution import Execution
from dataledger.model.events import AuditEvent, CountEvent, Event
from dataledger.model.manifest import Ref
from dataledger.staging.counting import ensure_count
from dataledger.storage import files
from dataledger.store import split_texts
from dataledger.store.audits import own_split, standing
from dataledger.store.root import Store


def _as_the_childs(store: Store, audit: AuditEvent, parent: Ref, child: Ref) -> AuditEvent:
    """A split of the parent's goes by the child's name only if the child has all of it."""
    name = audit.eval_set
    if split := own_split(store, audit):
        before, after = (split_texts.shards_sha256(store, ref.of(split)) for ref in (parent, child))
        name = f"{child.name}:{split}" if before == after else str(parent.of(split))
    return replace(
        audit,
        audit_id=files.sha256(files.canonical([audit.audit_id, child.revision]))[:16],
        revision=child.revision,
        eval_set=name,
        inherited_from=audit.inherited_from or parent.revision,
        origin_record=None,
    )


def inherit(store: Store, parent: Ref, child: Ref, execution: Execution) -> None:
    """Count the child under each of its parent's tokenizers, and give it the clean audits."""

    def audits() -> list[Event]:
        known = store.journal.events(AuditEvent, revision=child.revision)
        checked = {(audit.eval_set, audit.eval_sha256) for audit in known}
        clean = (
            _as_the_childs(store, audit, parent, child)
            for audit in standing(store, parent.revision)
            if audit.clean + audit.unchecked == audit.items
        )
        return [audit for audit in clean if (audit.eval_set, audit.eval_sha256) not in checked]

    with store.writing():
        store.journal.commit(audits)
    for count in store.journal.events(CountEvent, revision=parent.revision):
        ensure_count(store, child, count.tokenizer, execution)
