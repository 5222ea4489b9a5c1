"""What each field of a benchmark is to an audit: question, passage, answer, choice, or none."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dataledger.audit.items import ID_NAMES, QUESTION_NAMES, Item
from dataledger.readers import Record, fields
from dataledger.readers.delimited import key
from dataledger.text.batch import Texts, string_array
from dataledger.text.passages import TELLING_WORDS
from dataledger.text.words import words

_SAMPLE = 200
_INNER_NAMES = ("content", "text", "value", "stem", "input_text")
_PASSAGE = re.compile(r"context|passage|article|story|paragraph|support|background|scenario")
_ANSWER = re.compile(
    r"(best_|correct_|gold_|final_|reference_|canonical_)?"
    r"(answer|solution|target|output|completion|response|reference|code)s?(key|_text)?|label|gold"
)
_CHOICE = re.compile(
    r"(choice|option|ending|candidate|distractor|sol|answer)_?([a-e]|\d)|[a-e]"
    r"|choices|options|endings|candidates|incorrect_answers"
)


@dataclass(frozen=True)
class Roles:
    """Paths by role. The `others` are looked for only where they have TELLING_WORDS."""

    questions: list[str]
    passages: list[str]
    answers: list[str]
    choices: list[str]
    others: list[str]


def _sampled(records: Sequence[Record]) -> list[Record]:
    shapes = {tuple(record): record for record in records}
    return [*records[:: 1 + len(records) // _SAMPLE], *shapes.values()]


def _names(path: str) -> list[str]:
    return [key(name).replace(" ", "_") for name in path.replace("[]", "").split(".")]


def question_paths(records: Sequence[Record], inner: Sequence[str] = _INNER_NAMES) -> list[str]:
    """Fields named like questions; else those named like text; else the one with the most text."""
    sizes: Counter[str] = Counter()
    sample = _sampled(records)
    for record in sample:
        for path, text in fields.strings_in(record):
            sizes[path] += len(text)
    for wanted in (QUESTION_NAMES, (*fields.TEXT_NAMES, "messages", "conversations")):
        found = []
        for path in sizes:
            *outer, last = map(key, path.replace("[]", "").split("."))
            if last in wanted or (last in inner and set(outer) & set(wanted)):
                found.append(path)
        if found:
            return found
    return ["0"] if sizes["0"] > 20 * len(sample) else [path for path, _ in sizes.most_common(1)]


def texts_at(record: Record, path: str) -> list[str]:
    if path.isdecimal() and path not in record and int(path) < len(record):
        path = list(record)[int(path)]
    if type(text := record.get(path)) is str:
        return [text]
    return [text for _, text in fields.strings_in(fields.optional(record, path))]


def word_counts(texts: list[str]) -> list[int]:
    return list(words(Texts.of_arrow(string_array(texts))).lengths.tolist())


def _is_named(path: str, pattern: re.Pattern[str]) -> bool:
    """By its first name, as in `answers[].text`; a choice's letter is no choice."""
    first, *inner = _names(path)
    return bool(pattern.fullmatch(first)) and not {"label", "type", "source"} & set(inner)


def roles_of(items: Sequence[Item], chosen: Sequence[str]) -> Roles:
    """With `chosen` fields, those alone are looked for."""
    records = [item.record for item in items]
    texts = defaultdict[str, list[str]](list)
    for record in _sampled(records):
        for path, text in fields.strings_in(record):
            texts[path].append(text)
    questions = list(chosen) or question_paths(records)
    rest = [path for path in texts if path not in (*questions, *ID_NAMES)]
    choices = [path for path in rest if _is_named(path, _CHOICE)]
    numbered = [name for name, value in records[0].items() if type(value) in (int, float)]
    answers = [path for path in (*rest, *numbered) if _is_named(path, _ANSWER)]
    if (
        questions == ["0"]
        and len(rest) > 2
        and all(re.fullmatch("[A-J]", t) for t in texts[rest[-1]])
    ):
        choices, answers = rest[:-1], rest[-1:]  # A table with no header, as MMLU's are.
    if chosen:
        return Roles(questions, [], answers, choices, [])
    rest = [path for path in rest if path not in choices]
    lengths = {path: sorted(word_counts(texts[path]))[len(texts[path]) // 2] for path in rest}
    distinct = {path: len(set(found)) for path, found in texts.items()}
    asked = sum(distinct.get(path, 0) for path in questions)
    passages = [
        path
        for path in rest
        if path not in answers
        and lengths[path] > 2
        and (_PASSAGE.fullmatch(_names(path)[0]) or distinct[path] >= 2 * asked + 1)
    ]
    others = [
        path
        for path in rest
        if path not in passages and (path in answers or lengths[path] >= TELLING_WORDS)
    ]
    return Roles(questions, passages, answers, choices, others)


def answers_of(record: Record, roles: Roles) -> list[str]:
    """The item's right answers. A letter or a number that picks a choice stands for its text."""
    choices = [text for path in roles.choices for text in texts_at(record, path)]
    counts_from_one = any(re.search(r"\D1$", path) for path in roles.choices)
    found = []
    for path in roles.answers:
        stated = record.get(path)
        for text in [str(stated)] if type(stated) in (int, float) else texts_at(record, path):
            pick = text.strip().upper()
            if choices and text not in choices and re.fullmatch("[A-J0-9]", pick):
                first = ord("A") if pick.isalpha() else ord("0") + counts_from_one
                found += choices[max(ord(pick) - first, 0) :][:1]
            elif key(path) != "label" and not re.fullmatch("[A-J]?", pick):
                found.append(text)
    return list(dict.fromkeys(found))
