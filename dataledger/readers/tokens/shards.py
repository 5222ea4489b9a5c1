"""Token files that are the shards of one stream, whose documents run on from each into the next."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from dataledger.errors import InputError, option
from dataledger.model.user_files import Following, Mark, TokenLayout
from dataledger.readers import remote
from dataledger.readers.source import Source
from dataledger.readers.tokens import arrays, documents

_MOST_SOUGHT = 1 << 24
"""A file's first separator is looked for among so many ids."""


def _series(marks: Sequence[Mark]) -> list[list[int]]:
    """The files' places, in runs whose names differ only in one number that counts up."""
    names = [re.split(r"(\d+)", remote.shown(mark.uri)) for mark in marks]
    keys = [(name[::2], list(map(int, name[1::2]))) for name in names]
    runs: list[list[int]] = []
    for place in sorted(range(len(marks)), key=keys.__getitem__):
        words, numbers = keys[place]
        before = keys[runs[-1][-1]] if runs else None
        steps = (
            [b - a for a, b in zip(before[1], numbers, strict=False) if a != b] if before else []
        )
        if before and before[0] == words and steps == [1]:
            runs[-1].append(place)
        else:
            runs.append([place])
    return runs


def _has_separator(source: Source, layout: TokenLayout) -> bool:
    length = 0
    for piece in documents.pieces(source, layout):
        if len(piece.separators_at(layout.separators)):
            return True
        if (length := length + len(piece.ids)) >= _MOST_SOUGHT:
            break
    return False


def _ends_open(source: Source, layout: TokenLayout) -> bool:
    """Whether its last document may go on. A table's end is not looked at."""
    if layout.column or not layout.tokens:
        return True
    last = arrays.read(source, layout, layout.tokens - 1, layout.tokens)
    return not len(last.separators_at(layout.separators))


def linked(sources: Sequence[Source], marks: Sequence[Mark]) -> list[Source]:
    """The files, with each shard that has only separators to go by tied to its neighbours."""
    layouts = {
        place: each.layout
        for place, each in enumerate(sources)
        if each.layout and each.layout.separators and not each.layout.ends_with_row
    }
    places, made = list(layouts), list(sources)
    for run in _series([marks[place] for place in places]):
        shards = [places[number] for number in run]
        has_end = {place: _has_separator(sources[place], layouts[place]) for place in shards}
        if not any(has_end.values()) and any(layouts[place].tokens for place in shards):
            raise InputError(
                f"{remote.shown(marks[shards[0]].uri)}: it has no index, and no token that ends a"
                f" document. Name that token with {option('--eod')}, or pass"
                f" {option('--eod', 'none')} if each file is one document."
            )
        is_continued = False
        for number, place in enumerate(shards):
            later = itertools.islice(shards, number + 1, None)
            is_open = number + 1 < len(shards) and _ends_open(sources[place], layouts[place])
            following = []
            for other in later if is_open else ():
                following.append(Following(marks[other], layouts[other]))
                if has_end[other]:
                    break
            layout = msgspec.structs.replace(
                layouts[place], continued=is_continued, following=tuple(following)
            )
            made[place], is_continued = replace(sources[place], layout=layout), is_open
    return made
