"""A mixture's parts as they are written: REF, REF=WEIGHT or REF[CONDITION]=WEIGHT."""

import re
from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from dataledger import quantities
from dataledger.errors import UsageError
from dataledger.model.events import NameEvent
from dataledger.model.manifest import MixturePart, several, spelled
from dataledger.model.run import Mixture
from dataledger.store import revisions
from dataledger.store.root import Store

_WEIGHTED = re.compile(r"(?P<ref>.*)=(?P<weight>[^]=]*)", re.DOTALL)
_SLICED = re.compile(r"(?P<ref>[^[]+)\[(?P<where>.+)]", re.DOTALL)


def _pairs(given: Mixture) -> list[tuple[str, object]]:
    if isinstance(given, Mapping) and not isinstance(given.get("revision"), str):
        return [(spelled(ref), weight) for ref, weight in given.items()]
    found = ((text, _WEIGHTED.fullmatch(text)) for text in map(spelled, several(given)))
    return [(parts["ref"], parts["weight"]) if parts else (text, None) for text, parts in found]


def _weight(given: object, ref: str) -> float | None:
    if given is None:
        return None
    text = str(given).strip()
    return quantities.amount(text.removesuffix("%"), f"{ref}'s weight") / (
        100 if text.endswith("%") else 1
    )


def _part(store: Store, text: str, weight: object) -> MixturePart:
    names = {event.name for event in store.journal.events(NameEvent)}
    sliced = None if text in names else _SLICED.fullmatch(text.strip())
    ref = revisions.resolve(store, (sliced["ref"] if sliced else text).strip())
    revisions.refuse_mixture(store, ref, "a part")
    if ref.split:
        raise UsageError(f"A part is a whole revision, with its splits: name {ref.name} alone.")
    return MixturePart(
        name=ref.name,
        dataset=ref.name,
        revision=ref.revision,
        where=sliced["where"].strip() if sliced else None,
        given_weight=_weight(weight, ref.name),
    )


def named_parts(store: Store, given: Mixture) -> list[MixturePart]:
    """In the order given. A dataset that is there twice has its parts numbered."""
    parts = [_part(store, text, weight) for text, weight in _pairs(given)]
    if not parts:
        raise UsageError("Name the parts, as in `mix web=0.7 code=0.3`.")
    if len({part.given_weight is None for part in parts}) > 1:
        raise UsageError("Give a weight to every part (REF=WEIGHT), or to none.")
    if len({(part.revision, part.where) for part in parts}) < len(parts):
        raise UsageError("A mixture names one part twice.")
    counts, seen = Counter(part.name for part in parts), Counter[str]()
    for place, part in enumerate(parts):
        seen[part.name] += 1
        if counts[part.name] > 1:
            parts[place] = replace(part, name=f"{part.name}#{seen[part.name]}")
    return parts
