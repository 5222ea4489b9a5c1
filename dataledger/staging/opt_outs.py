"""The opt-outs that a page states itself, and the counts of all of them."""

import json
from collections import Counter
from collections.abc import Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.model.constants import NOAI, OPT_OUT_SIGNALS, OPTED_OUT, ROBOTS_TXT, TDM_RESERVATION
from dataledger.model.manifest import OptOut
from dataledger.model.values import JsonObject
from dataledger.readers.page_rights import EVERYONE
from dataledger.settings.recipe import Recipe
from dataledger.steps.documents import Documents
from dataledger.text.kernel import Indexes

TDM_ALLOWED = "tdm_allowed"
"""A page that says so overrules its site's tdmrep.json."""
BY_PAGE = (NOAI, TDM_RESERVATION)
RULES_BYTES, BY_TDMREP = f"{OPTED_OUT}.rules_bytes", f"{OPTED_OUT}.by_tdmrep"
"""In `found`: the size of the sites' files, and the pages whose site has a tdmrep.json."""
_COUNTS = OptOut.__struct_fields__[1:]


def page_signal(meta: JsonObject, recipe: Recipe) -> str | None:
    """One of BY_PAGE or TDM_ALLOWED, from the fields that `readers/page_rights` gives a record."""
    addressees = meta.get(NOAI)
    if isinstance(addressees, list) and any(
        each == EVERYONE or each in recipe.honoured_agents for each in addressees
    ):
        return NOAI
    reservation = meta.get(TDM_RESERVATION)
    return None if reservation not in (0, 1) else TDM_RESERVATION if reservation else TDM_ALLOWED


def stored_signals(rows: pa.Table, recipe: Recipe) -> list[str | None]:
    """The `page_signal` of each row of a shard."""
    return [page_signal(json.loads(meta or "{}"), recipe) for meta in rows["meta"].to_pylist()]


def key(signal: str, field: str) -> str:
    """Under which `found` counts a field of an OptOut."""
    return f"{OPTED_OUT}.{signal}.{field}"


def count_kept(found: Counter[str], signal: str, tokens: int) -> None:
    found[key(signal, "kept")] += 1
    found[key(signal, "kept_tokens")] += tokens


def honour_pages(
    recipe: Recipe,
    documents: Documents,
    signals: Sequence[str | None],
    are_pages: Sequence[bool],
    tokens: Indexes,
) -> None:
    if not (any(are_pages) or any(signals)):
        return
    for row in documents.left().tolist():
        for signal in BY_PAGE:
            documents.found[key(signal, "checked")] += are_pages[row] or bool(signals[row])
        if (own := signals[row]) and own in BY_PAGE:
            if recipe.opt_outs == "remove":
                documents.remove(row, OPTED_OUT, f"{own}: the page says so")
            else:
                count_kept(documents.found, own, int(tokens[row]))


def removed_in(tally: pa.Table) -> Counter[str]:
    """What a tally has of opt-outs, by `key`."""
    removed: Counter[str] = Counter()
    for row in tally.filter(pc.equal(tally["fate"], OPTED_OUT)).to_pylist():
        removed[key(row["rule"], "removed")] += row["documents"]
        removed[key(row["rule"], "removed_tokens")] += row["tokens"] or 0
    return removed


def once_removed(reported: Sequence[OptOut], tally: pa.Table) -> list[OptOut]:
    """The counts of a copy that has removed the pages which its parent only reported."""
    none_kept = [OptOut(each.signal, each.checked) for each in reported]
    return totals(none_kept, removed_in(tally))


def totals(before: Sequence[OptOut], found: Counter[str]) -> list[OptOut]:
    """Those of the signals that could be seen, with what an ingest adds to its parent's.

    One that brings sites' files has judged its parent's documents again.
    """
    counts = Counter(found)
    for each in before:
        own = msgspec.structs.asdict(each)
        if found[RULES_BYTES]:
            checked = each.removed if each.signal == ROBOTS_TXT else each.checked
            own |= {"checked": checked, "kept": 0, "kept_tokens": 0}
        counts.update({key(each.signal, name): own[name] for name in _COUNTS})
    checked_key = key(TDM_RESERVATION, "checked")
    counts[checked_key] = max(counts[checked_key], found[BY_TDMREP])
    summed = (OptOut(s, *(counts[key(s, name)] for name in _COUNTS)) for s in OPT_OUT_SIGNALS)
    return [each for each in summed if each.checked or each.removed]
