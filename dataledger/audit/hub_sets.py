"""A benchmark on the Hugging Face hub, as `hf://datasets/OWNER/NAME[/CONFIG][:SPLIT]` names it."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from dataledger.errors import InputError
from dataledger.readers import remote
from dataledger.readers.discovery import FORMATS, kind_of
from dataledger.readers.source import Source
from dataledger.steps.step import strings

_ADDRESS = re.compile(
    r"hf://datasets/(?P<name>[\w.-]+/[\w.-]+)(?P<revision>@[^/:]+)?(?:/(?P<config>[^/:*?]+))?/?(?::(?P<split>[\w.-]+))?"
)
_SPLIT_WORDS = {
    "test": "test|testing|eval|evaluation",
    "validation": "validation|valid|val|dev",
    "train": "train|training",
}
"""In the order in which one is chosen, with the words that mark its files."""
_DEFAULT = "default"
_Configs = dict[str, dict[str, list[str]]]
"""File names by configuration and split."""


@dataclass(frozen=True)
class HubSplit:
    name: str
    origin: str
    files: list[Source]


def _by_name(names: list[str]) -> dict[str, list[str]]:
    """Files by the split that their paths mention; with no mention, all are train."""
    splits = {
        split: [name for name in names if re.search(rf"(^|[-._/ \d])({words})[-._/ \d]", name)]
        for split, words in _SPLIT_WORDS.items()
    }
    return {split: own for split, own in splits.items() if own} or {"train": names}


def _by_folder(names: list[str]) -> _Configs:
    folders: dict[str, list[str]] = {}
    for name in names:
        folder, slash, _ = name.partition("/")
        is_config = slash and not re.fullmatch("|".join(["data", *_SPLIT_WORDS.values()]), folder)
        folders.setdefault(folder if is_config else _DEFAULT, []).append(name)
    return {config: _by_name(own) for config, own in folders.items()}


def _matching(names: list[str], patterns: object) -> list[str]:
    wanted = [pattern.replace("**/", "*") for pattern in strings(patterns)]
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in wanted)]


def _by_card(listing: remote.Listing, names: list[str]) -> _Configs:
    """The configurations that the card declares. Its default one also goes by _DEFAULT."""
    import yaml

    with remote.open_file(listing.address("README.md")) as file:
        front = re.match(r"(?s)\s*---(.*?)\n---", file.read().decode(errors="replace"))
    configs: _Configs = {}
    try:
        for config in ((front and yaml.safe_load(front[1])) or {}).get("configs") or ():
            stated = config.get("data_files") or f"{config.get('data_dir', '')}/*".lstrip("/")
            if isinstance(stated, list) and isinstance(stated[0], dict):
                stated = {each["split"]: each["path"] for each in stated}
            if isinstance(stated, dict):
                splits = {split: _matching(names, paths) for split, paths in stated.items()}
            else:
                splits = _by_name(_matching(names, stated))
            configs[str(config["config_name"])] = splits
            if config.get("default"):
                configs[_DEFAULT] = splits
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{listing.folder}: its card's `configs` cannot be read ({error})."
        ) from None
    return configs


def splits_of(address: str) -> list[HubSplit]:
    """Empty if the address is of files. With no CONFIG and no default one, a split of each."""
    if not (named := _ADDRESS.fullmatch(address)) or kind_of(named["config"] or "")[0]:
        return []
    listing = remote.listing(f"hf://datasets/{named['name']}{named['revision'] or ''}")
    tables = [n for n in sorted(listing.files) if kind_of(n)[0] not in (None, "md")]
    tables = [name for name in tables if not re.search(r"(^|/)(\.|dataset_infos?\.json)", name)]
    configs = ("README.md" in listing.files and _by_card(listing, tables)) or _by_folder(tables)
    if (config := named["config"]) and config not in configs:
        if any(name.startswith(f"{config}/") for name in tables) and not named["split"]:
            return []
        raise InputError(f"{address}: its configurations are {', '.join(list(configs)[:60])}.")
    found = []
    for each in [config] if config else [_DEFAULT] if _DEFAULT in configs else configs:
        splits = configs[each]
        split = named["split"] or next((s for s in _SPLIT_WORDS if s in splits), next(iter(splits)))
        if not splits.get(split):
            raise InputError(
                f"{address}: {each} has no file of {split}. Its splits are {', '.join(splits)}."
            )
        sources = [
            Source(
                listing.address(name),
                *FORMATS[str(kind_of(name)[0])],
                kind_of(name)[1],
                *listing.files[name],
                hub_commit=listing.hub_commit,
            )
            for name in splits[split]
        ]
        part = ("" if each == _DEFAULT else f"/{each}") + f":{split}"
        found.append(HubSplit(named["name"] + part, listing.folder + part, sources))
    if not found:
        raise InputError(f"{address}: the repository has no data file.")
    return found
