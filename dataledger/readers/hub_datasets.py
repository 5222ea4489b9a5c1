"""A dataset on the Hugging Face hub, as `hf://datasets/OWNER/NAME[/CONFIG][:SPLIT]` names it."""

import re
from dataclasses import dataclass

from dataledger.errors import InputError
from dataledger.readers import own_splits, remote
from dataledger.readers.formats import FORMATS, is_data, kind_of
from dataledger.readers.own_splits import DEFAULT_CONFIG
from dataledger.readers.source import Source

_ADDRESS = re.compile(
    r"hf://datasets/(?P<name>[\w.-]+/[\w.-]+)"
    r"(?P<revision>@(?:refs/(?:convert|pr)/\w+|[^/:]+))?"
    r"(?:/(?P<config>[^/:*?\[]+))?/?(?::(?P<split>[\w.-]+))?"
)


@dataclass(frozen=True)
class HubSplit:
    """`role` is which of train, validation and test its own name speaks of."""

    name: str
    origin: str
    config: str
    role: str | None
    files: list[Source]


def is_narrowed(address: str) -> bool:
    """Whether an address may name a configuration or a split, and not only a repository."""
    named = _ADDRESS.fullmatch(address)
    return bool(named and (named["config"] or named["split"]))


def _configs(listing: remote.Listing, address: str) -> own_splits.Configs:
    names = sorted(filter(is_data, listing.files))
    if any(name.endswith(".py") and "/" not in name for name in listing.files):
        names = [
            name for name in names if kind_of(name)[0] != "txt" or own_splits.role_of_path(name)
        ]
    if not names:
        raise InputError(
            f"{address}: the repository has no data file. If it has a loading script, the hub's own"
            " copy of its data is at OWNER/NAME@refs/convert/parquet."
        )
    declared = {}
    if "README.md" in listing.files:
        with remote.open_file(listing.address("README.md")) as file:
            declared = own_splits.by_card(file.read(), names, address)
    return declared or own_splits.by_folder(names)


def splits_of(address: str) -> list[HubSplit]:
    """Empty if the address is of files. With no CONFIG and no default one, those of each."""
    if not (named := _ADDRESS.fullmatch(address)) or kind_of(named["config"] or "")[0]:
        return []
    listing = remote.listing(f"hf://datasets/{named['name']}{named['revision'] or ''}")
    config, wanted = named["config"], named["split"]
    is_folder = any(name.startswith(f"{config}/") for name in listing.files)
    if is_folder and not wanted and not any(map(is_data, listing.files)):
        return []
    configs = _configs(listing, address)
    if config and config not in configs:
        if is_folder and not wanted:
            return []
        raise InputError(f"{address}: its configurations are {', '.join(list(configs)[:60])}.")
    found = []
    for each in [config] if config else [DEFAULT_CONFIG] if DEFAULT_CONFIG in configs else configs:
        for split in [wanted] if wanted else configs[each]:
            if not (names := configs[each].get(split)):
                raise InputError(
                    f"{address}: {each} has no file of {split}. Its splits are"
                    f" {', '.join(configs[each])}."
                )
            sources = [
                Source(
                    listing.address(name),
                    *FORMATS[str(kind_of(name)[0])],
                    kind_of(name)[1],
                    *listing.files[name],
                    hub_commit=listing.hub_commit,
                )
                for name in names
            ]
            part = ("" if each == DEFAULT_CONFIG else f"/{each}") + f":{split}"
            role = own_splits.role_of(split)
            found.append(HubSplit(named["name"] + part, listing.folder + part, each, role, sources))
    return found
