"""The one gate for held-out text. What passes it is labelled on its page, and is put on record."""

from dataclasses import dataclass, field

from dataledger.model.constants import HELD_OUT
from dataledger.model.events import AccessEvent
from dataledger.model.manifest import Ref
from dataledger.store import revisions
from dataledger.store.root import Store

UNKNOWN_SPLIT = "unknown"
"""That of a removed record which may have been held out in a parent that is no longer here."""
GUARDED = (*HELD_OUT, UNKNOWN_SPLIT)


@dataclass
class Gate:
    """What one page, or one report, shows of held-out splits and evaluation sets."""

    purpose: str
    uses: list[AccessEvent] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(use.eval_set for use in self.uses))

    def admit_set(self, eval_set: str, sha256: str | None = None, ref: Ref | None = None) -> None:
        if (use := AccessEvent.of(eval_set, self.purpose, ref, sha256)) not in self.uses:
            self.uses.append(use)

    def admit_split(self, ref: Ref) -> None:
        self.admit_set(f"{ref.name}:{ref.split}", ref=ref)

    def record(self, store: Store, known: list[AccessEvent]) -> None:
        """Log the uses that are not `known` to be logged. This must come before the showing."""
        if new := [use for use in self.uses if use not in known]:
            revisions.log_access(store, new)
            known += new
