"""`score`: add scores to a revision, by steps or from files."""

from contextlib import ExitStack

from dataledger import lazy
from dataledger.errors import UsageError, option
from dataledger.execution import Execution
from dataledger.model.events import ScoresEvent
from dataledger.model.listings import ScoreSpread
from dataledger.model.results import Scores
from dataledger.query import session
from dataledger.readers.in_memory import paths_and_tables
from dataledger.revisions.scores.importing import Imported, score_from_files
from dataledger.settings.datasets import ScoreSettings
from dataledger.steps.chain import chain_of
from dataledger.store import revisions
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.revisions.scores import computing


def score(store: Store, settings: ScoreSettings, execution: Execution) -> Scores:
    ref, chain = revisions.resolve(store, settings.ref), chain_of(settings.steps)
    revisions.refuse_mixture(store, ref, "score")
    store.require_writable()
    with ExitStack() as stack:
        paths = paths_and_tables(settings.table, stack)
        if bool(chain) == bool(paths) or ref.split:
            raise UsageError(
                f"Give a whole revision, and either {option('--step')} or {option('--from')}."
            )
        if chain:
            made = Imported(computing.score_by_steps(store, ref, chain, execution), 0, [])
        else:
            sql = stack.enter_context(session(store))
            made = score_from_files(store, sql, ref, paths, settings.encoding)

    def events() -> list[ScoresEvent]:
        standing = revisions.score_events(store, ref.revision)
        return (
            []
            if all(standing.get(name) == made.event for name in made.event.names)
            else [made.event]
        )

    added = store.journal.commit(events)
    with session(store) as sql:
        return Scores(
            name=ref.name,
            revision=ref.revision,
            documents=revisions.manifest(store, ref.revision).documents,
            scores=sql.typed(
                ScoreSpread, "scores.spread", revision=ref.revision, names=made.event.names
            ),
            unmatched=made.unmatched,
            added=added,
            left_out=made.left_out,
        )
