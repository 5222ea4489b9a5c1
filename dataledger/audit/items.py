"""A benchmark file's records as items: one for each question, however the file nests them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dataledger.readers import Record, fields
from dataledger.readers.delimited import key

QUESTION_NAMES = (
    *("question", "problem", "prompt", "query", "instruction", "input", "inputs", "goal", "ctx"),
    *("premise", "hypothesis", "sentence", "sentence1", "sentence2", "question1", "question2"),
    *("question_stem", "claim", "turns"),
)
ID_NAMES = ("id", "guid", "task_id", "ID", "query_id", "question_id")
_LIST_NAMES = ("questions", "queries", "prompts", "problems")


@dataclass(frozen=True)
class Item:
    """`record` has its own fields and those of the records around it, which `inherited` names."""

    record: Record
    inherited: frozenset[str] = frozenset()

    @property
    def id(self) -> str | None:
        return next((fields.label(self.record[n]) for n in ID_NAMES if n in self.record), None)


def _named(record: Record, names: Sequence[str]) -> str | None:
    return next((name for name in record if key(name) in names), None)


def _holds_questions(value: object) -> bool:
    if isinstance(value, dict):
        asks = _named(value, (*QUESTION_NAMES, *_LIST_NAMES))
        return bool(asks) or any(map(_holds_questions, value.values()))
    return isinstance(value, list) and any(map(_holds_questions, value))


def _rows(record: Record, column: str, above: Record) -> Iterator[Item]:
    """An item for each entry of a list or mapping, with that entry of the columns beside it."""
    questions = record[column]
    beside = {
        name: values
        for name, values in record.items()
        if type(values) is type(questions) and len(values) == len(questions)
    }
    shared = above | {name: value for name, value in record.items() if name not in beside}
    for place in questions if isinstance(questions, dict) else range(len(questions)):
        own = {
            name: values.get(place) if isinstance(values, dict) else values[place]
            for name, values in beside.items()
        }
        if key(column) in _LIST_NAMES:
            own["question"] = own.pop(column)
        yield Item(shared | own, frozenset(shared.keys() - own.keys()))


def _within(value: object, above: Record) -> Iterator[Item]:
    if isinstance(value, list):
        for inner in value:
            yield from _within(inner, above)
        return
    record: Record = value if isinstance(value, dict) else {"text": value}
    nested = {name: inner for name, inner in record.items() if _holds_questions(inner)}
    listed = _named(record, _LIST_NAMES)
    if _named(record, QUESTION_NAMES) or not (nested or listed):
        yield Item(above | record, frozenset(above.keys() - record.keys()))
    elif listed and not nested:
        if isinstance(record[listed], list | dict):
            yield from _rows(record, listed, above)
        else:
            yield Item(above | record)
    else:
        keyed = len(nested) > 1
        shared = {
            name: inner
            for name, inner in record.items()
            if name not in nested and not (keyed and isinstance(inner, dict))
        }
        for name, inner in nested.items():
            yield from _within(inner, above | shared | ({"id": name} if keyed else {}))


def _is_column(value: object) -> bool:
    """A list of texts, or texts by row number as pandas writes them."""
    if isinstance(value, dict) and all(name.isdecimal() for name in value):
        value = list(value.values())
    return isinstance(value, list) and len(value) > 1 and all(type(text) is str for text in value)


def _entries(whole: Record) -> list[Record]:
    """The records in an object that names no question: its values, or those of its one list."""
    values = list(whole.values())
    by_id = all(any(map(str.isdigit, name)) for name in whole) and not whole.keys() >= {"0", "1"}
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        return [{"id": name, **value} for name, value in whole.items()]
    if len(values) > 1 and by_id:
        return [{"id": name, "text": value} for name, value in whole.items()]
    lists = [v for v in values if isinstance(v, list) and len(v) > 1 and isinstance(v[0], dict)]
    if lists:
        return [entry for entries in lists for entry in entries]
    inner = [value for value in values if isinstance(value, dict)]
    found = _entries(inner[0]) if len(inner) == 1 else []
    return found if len(found) > 1 else [whole]


def items_of(records: Sequence[Record]) -> list[Item]:
    """A file of one JSON object may hold a whole benchmark, by id, by column or in a list."""
    if len(records) == 1:
        [whole] = records
        column = _named(whole, QUESTION_NAMES)
        if column and key(column) != "turns" and _is_column(whole[column]):
            return list(_rows(whole, column, {}))
        is_text = _named(whole, (*fields.TEXT_NAMES, "messages", "conversations"))
        if not (is_text or _holds_questions(whole)):
            records = _entries(whole)
    return [item for record in records for item in _within(record, {})]
