"""The commands that a page suggests. Each runs as it is printed, with nothing to fill in."""

import itertools
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dataledger.model.constants import SHORT_ID
from dataledger.model.events import EvalSetEvent, NameEvent
from dataledger.model.manifest import Ref
from dataledger.model.rows import KnownAudit
from dataledger.store import revisions
from dataledger.store.root import Store


@dataclass(frozen=True)
class Commands:
    store: Store

    def line(self, *words: object) -> str:
        """It names the ledger unless that is the one which a command would take."""
        usual = Path(os.environ.get("DATALEDGER_HOME") or ".dataledger").expanduser().resolve()
        ledger = [] if usual == self.store.root else ["--ledger", self.store.root]
        return shlex.join(map(str, ["dataledger", *words, *ledger]))

    def ref(self, ref: Ref) -> str:
        """The name alone if that means the revision, and is not taken for an option."""
        if ref.name.startswith("-"):
            return ref.revision[:SHORT_ID]
        is_latest = revisions.resolve(self.store, ref.name).revision == ref.revision
        return ref.name if is_latest else str(ref.of(None))

    def free_name(self, ref: Ref, ending: str) -> str:
        taken = {event.name for event in self.store.journal.events(NameEvent)}
        stem = re.sub(r"[^\w./-]+", "-", f"{ref.name}-{ending}").strip("-")
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in taken)

    def derive(self, ref: Ref, ending: str, *flags: str) -> str:
        """Empty for a mixture, whose parts must be derived, and for a retired revision."""
        is_mixture = revisions.manifest(self.store, ref.revision).mixture
        if is_mixture or not revisions.holds(self.store, ref.revision):
            return ""
        return self.line("derive", self.ref(ref), "--name", self.free_name(ref, ending), *flags)

    def on(self, command: str, ref: Ref, *flags: str) -> str:
        is_held = revisions.holds(self.store, ref.revision)
        return self.line(command, self.ref(ref), *flags) if is_held else ""

    def _against(self, sha256s: Sequence[str] | None) -> list[str]:
        """The flags for the ledger's sets that have these hashes; for None, for its benchmarks."""
        sets = {event.sha256: event for event in self.store.journal.events(EvalSetEvent)}
        newest = {event.eval_set: event.sha256 for event in sets.values() if event.files}
        chosen = (sets[each] for each in (newest.values() if sha256s is None else sha256s))
        named = (each.sha256[:SHORT_ID] if each.files else each.origin for each in chosen)
        return [word for name in dict.fromkeys(named) for word in ("--against", name)]

    def audit(self, ref: Ref, *, has_held_out: bool) -> str:
        """Against the benchmarks that the ledger has. Empty if there is nothing to look for."""
        against = self._against(None)
        return self.on("audit", ref, *against) if against or has_held_out else ""

    def drop_leaks(self, ref: Ref, audits: Sequence[KnownAudit]) -> str:
        flags = self._against([each["eval_sha256"] for each in audits if not each["own_split"]])
        flags += ["--paraphrase"] * any(each["paraphrase"] for each in audits)
        return self.on("audit", ref, *flags, "--drop-to", self.free_name(ref, "clean"))
