"""Write a benchmark without its leaked items, to score a model that is already trained."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dataledger.audit.sets import EvalSet
from dataledger.errors import LedgerError, option
from dataledger.model.values import JsonObject

_EXTENSIONS = {"text": "txt", "csv": "csv", "tsv": "tsv", "parquet": "parquet", "json": "json"}


def _records(each: EvalSet) -> Sequence[JsonObject]:
    """A dataset's split or a frozen set has only the fields that are checked."""
    if each.records:
        return each.records
    if each.sliced:
        rows = (row for own in each.sliced.slices for row in own.documents().to_pylist())
        return [{"id": row["source_id"], "text": row["text"]} for row in rows]
    records: list[JsonObject] = [{} for _ in range(each.items)]
    for row in each.table.select(["item", "item_id", "field", "text"]).to_pylist():
        records[row["item"]] |= {"id": row["item_id"], row["field"]: row["text"]}
    return records


def _write(path: Path, records: list[JsonObject], columns: list[str]) -> None:
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
        return
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if path.suffix == ".txt":
            file.writelines(f"{record['text']}\n\n" for record in records)
        elif path.suffix == ".json":
            json.dump(records, file, ensure_ascii=False, indent=1, default=str)
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(r, ensure_ascii=False, default=str) + "\n" for r in records)
        else:
            writer = csv.DictWriter(file, columns, delimiter="," if path.suffix == ".csv" else "\t")
            if not all(map(str.isdecimal, columns)):
                writer.writeheader()
            writer.writerows(records)


def clean_paths(folder: Path, sets: Sequence[EvalSet]) -> list[Path]:
    """A file for each set, of its own format. None of them may exist."""
    paths: list[Path] = []
    for each in sets:
        stem = re.sub(r"[^\w-]+", "-", re.sub(r"(\.[a-z]\w{1,6}){1,2}$", "", each.name)).strip("-")
        path = folder / f"{stem[-200:]}.{_EXTENSIONS.get(each.format, 'jsonl')}"
        paths.append(path.with_stem(f"{path.stem}-{len(paths)}") if path in paths else path)
        if paths[-1].exists():
            raise LedgerError(f"{paths[-1]} exists. Give {option('--clean-items')} another folder.")
    return paths


def write_clean(path: Path, each: EvalSet, leaked: set[int]) -> None:
    records = _records(each)
    columns = list(dict.fromkeys(name for record in records for name in record))
    path.parent.mkdir(parents=True, exist_ok=True)
    _write(path, [record for item, record in enumerate(records) if item not in leaked], columns)
