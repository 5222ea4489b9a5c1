"""The configurations and splits of a dataset, by its card or by the Hub's names for files.

The conventions are those of `data_files.py` in Hugging Face's `datasets`.
"""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from dataledger import lazy
from dataledger.errors import InputError
from dataledger.model.constants import HELD_OUT, SPLITS

with lazy.imports():
    import yaml


DEFAULT_CONFIG = "default"
Configs = dict[str, dict[str, list[str]]]
"""File names by configuration and by the dataset's own name for their split."""
_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|val|dev",
    "test": "test|testing|eval|evaluation",
}
_ANY_WORD = "|".join(f"(?P<{split}>{words})" for split, words in _WORDS.items())
_WHOLE = re.compile(rf"(?:partial-)?(?:{_ANY_WORD})(?:[-._ \d]|of)*", re.IGNORECASE)
_WITHIN = re.compile(rf"(?:^|[-._ \d])(?:{_ANY_WORD})(?:$|[-._ \d])", re.IGNORECASE)
_SHARDED = re.compile(r"(\w+)-\d{5}-of-\d{5}")


def role_of(name: str) -> str | None:
    """The split that a name such as `dev`, `test_matched` or `wiki.train.txt` speaks of."""
    found = _WITHIN.search(name)
    return found.lastgroup if found else None


def _plainly(name: str) -> str | None:
    """The split whose word, with a shard's number, is all of a name."""
    found = _WHOLE.fullmatch(name)
    return found.lastgroup if found else None


def role_of_path(path: str) -> str | None:
    """A folder that is named for a split decides; then the file's name; then any other folder's."""
    *folders, file = path.split("/")
    found = (*map(_plainly, folders), role_of(file), *map(role_of, folders))
    return next(filter(None, found), None)


def roles_in(sizes: Mapping[str, int], data: list[str], records: list[str]) -> dict[str, str]:
    """The split of each of a folder's files, or nothing if it is no dataset with splits.

    `data` are the files that can hold a dataset, and `records` those that are not plain text.
    A repository of code has a `test` or a `train` folder too. So most of the bytes must be in files
    that are named for splits, or else in records, of which some file bears only a split's name.
    """

    def are_most(names: Iterable[str]) -> bool:
        return 2 * sum(sizes[name] for name in names) > sum(sizes.values())

    roles = {name: role for name in data if (role := role_of_path(name))}
    if SPLITS[0] not in roles.values() or not are_most(roles):
        stems = {name: PurePosixPath(name).name.partition(".")[0] for name in records}
        plain = [name for name, stem in stems.items() if _plainly(stem)]
        roles = {name: roles[name] for name in plain} if are_most(records) else {}
    held_out = [name for name, role in roles.items() if role in HELD_OUT]
    if not 0 < len(held_out) < len(sizes):
        return {}
    return {name: roles.get(name, SPLITS[0]) for name in sizes}


def _by_name(names: list[str]) -> dict[str, list[str]]:
    """Files by their split. One whose path mentions none is train's."""
    splits: dict[str, list[str]] = {}
    for name in names:
        sharded = _SHARDED.match(PurePosixPath(name).name)
        converted = re.fullmatch(r"[^/]+/(?:partial-)?([^/]+)/\d{4}\.parquet", name)
        split = found[1] if (found := sharded or converted) else role_of_path(name)
        splits.setdefault(split or SPLITS[0], []).append(name)
    return splits


def by_folder(names: list[str]) -> Configs:
    """The configurations of a dataset whose card declares none."""
    folders: dict[str, list[str]] = {}
    for name in names:
        folder, slash, _ = name.partition("/")
        is_config = slash and folder != "data" and not _plainly(folder)
        folders.setdefault(folder if is_config else DEFAULT_CONFIG, []).append(name)
    return {config: _by_name(own) for config, own in folders.items()}


def _matching(names: list[str], patterns: str | list[str]) -> list[str]:
    listed = [patterns] if isinstance(patterns, str) else patterns
    wanted = [pattern.removeprefix("./").replace("**/", "*") for pattern in listed]
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in wanted)]


def by_card(card: bytes, names: list[str], place: str) -> Configs:
    """The configurations that a README declares. Its default one also goes by DEFAULT_CONFIG."""
    front = re.match(r"(?s)\s*---(.*?)\n---", card.decode("utf-8-sig", "replace"))
    if not front or not re.search(r"(?m)^configs:", front[1]):
        return {}
    configs: Configs = {}
    try:
        for config in yaml.safe_load(front[1])["configs"] or ():
            if isinstance(config, str):  # Older cards list only the names.
                continue
            folder = f"{config.get('data_dir', '')}/".lstrip("/")
            inside = [name.removeprefix(folder) for name in names if name.startswith(folder)]
            stated = config.get("data_files") or "*"
            if isinstance(stated, list) and isinstance(stated[0], dict):
                stated = {each["split"]: each["path"] for each in stated}
            if isinstance(stated, dict):
                splits = {str(split): _matching(inside, paths) for split, paths in stated.items()}
            else:
                splits = _by_name(_matching(inside, stated))
            splits = {split: [folder + name for name in own] for split, own in splits.items()}
            configs[str(config["config_name"])] = splits
            if config.get("default"):
                configs[DEFAULT_CONFIG] = splits
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{place}: its card's `configs` cannot be read ({error}).") from None
    return configs


def roles_by_card(configs: Configs) -> dict[str, str]:
    """Each declared file's split. One that any configuration holds out is held out."""
    roles: dict[str, str] = {}
    for splits in configs.values():
        for split, names in splits.items():
            role = role_of(split) or SPLITS[0]
            roles |= {name: role for name in names if roles.get(name) not in HELD_OUT}
    return roles
