"""The formats that are read, and which of them a file's name gives."""

import re
from collections.abc import Container
from pathlib import PurePosixPath

FORMATS = {
    "jsonl": ("jsonl", "json_records"),
    "ndjson": ("jsonl", "json_records"),
    "json": ("json", "json_records"),
    "parquet": ("parquet", "parquet"),
    "pq": ("parquet", "parquet"),
    "csv": ("csv", "delimited"),
    "tsv": ("tsv", "delimited"),
    "txt": ("text", "plain"),
    "text": ("text", "plain"),
    "md": ("text", "plain"),
    "markdown": ("text", "plain"),
    "rst": ("text", "plain"),
    "arrow": ("arrow", "arrow"),
    "feather": ("arrow", "arrow"),
    "html": ("html", "html"),
    "htm": ("html", "html"),
    "warc": ("warc", "warc"),
    "wet": ("warc", "warc"),
    "tar": ("tar", "archive"),
    "tgz": ("tar", "archive"),
    "zip": ("zip", "archive"),
}
"""Each extension's format, and the module that reads it."""
TOKEN_READER = "tokens.documents"
TOKEN_FORMATS = {
    "bin": ("bin", TOKEN_READER),
    "npy": ("npy", TOKEN_READER),
    "ds": ("datatrove", TOKEN_READER),
    "megatron": ("bin", TOKEN_READER),
    "llm.c": ("bin", TOKEN_READER),
    "datatrove": ("datatrove", TOKEN_READER),
}
"""The same for arrays of token ids, which only a corpus is read from. A maker's name serves too."""

_COMPRESSIONS = {"gz": "gz", "gzip": "gz", "zst": "zst", "zstd": "zst", "bz2": "bz2", "xz": "xz"}
_PROSE = ("md", "markdown", "rst", "html", "htm")
_NO_DATA = re.compile(
    r"(?i)(?:.*/)?(?:(?:requirements|licen[cs]e|notice|readme|citation)[^/]*\.txt|dummy_data\.zip"
    r"|(?:config|state|dataset_infos?|dataset_dict)\.json)|(?:.*/)?\..*"
)


def kind_of(name: str, known: Container[str] = FORMATS) -> tuple[str | None, str | None]:
    """The extension that gives a file's format, if a reader knows it, and its compression."""
    *_, inner, outer = ["", "", *PurePosixPath(name).name.lower().split(".")[1:]]
    extension = inner if outer in _COMPRESSIONS else outer
    return (
        extension if extension in known else None,
        "gz" if outer == "tgz" else _COMPRESSIONS.get(outer),
    )


def is_data(name: str) -> bool:
    """Whether a file of a dataset's repository can hold its records, and is not its tooling."""
    return kind_of(name)[0] not in (None, *_PROSE) and not _NO_DATA.fullmatch(name)
