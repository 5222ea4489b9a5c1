"""After a pull: the documents that this ledger holds, and that a takedown refuses."""

from dataclasses import replace

from dataledger import lazy
from dataledger.execution import Execution
from dataledger.model.constants import SHORT_ID
from dataledger.model.events import TakedownEvent
from dataledger.model.results import Transfer
from dataledger.query import session
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.revisions.takedown import finding

_NAMED = 10


def with_refused(store: Store, pulled: Transfer, execution: Execution) -> Transfer:
    may_have_changed = pulled.with_data or "takedown" in pulled.records
    if not (may_have_changed and store.journal.events(TakedownEvent)):
        return pulled
    if not (refused := finding.refused_documents(store, execution)):
        return pulled
    with session(store) as sql:
        rows = sql.ask("takedown.named", ids=refused[:_NAMED])
    named = ", ".join(f"{row['source_id']} ({row['doc_id'][:SHORT_ID]})" for row in rows)
    more = f" and {len(refused) - _NAMED:,} more" if len(refused) > _NAMED else ""
    notes = [
        f"A takedown refuses {len(refused):,} of the texts that this ledger holds:"
        f" {named}{more}. A pull erases nothing. To erase them, run:",
        'dataledger takedown --where refused --reason "a pulled takedown" --yes',
    ]
    return replace(pulled, refused=refused, notes=[*pulled.notes, *notes])
