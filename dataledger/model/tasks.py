"""Benchmarks: which metrics are their accuracies, and what a guess scores on each."""

import re
from functools import cache

_ACCURACY = re.compile(
    r"(?:(?:eval|val|lm_eval|downstream)[/_ ])*(?P<task>.+?)[/_ ]"
    r"(?:acc|accuracy|acc[_ ]norm|len_norm)(?:,none)?",
    re.IGNORECASE,
)
_NOT_TASKS = re.compile(
    r"(?:train|eval|val|valid|validation|test)(?:[/_ ](?:mean[_ ])?token)?|train(?:ing)?[/_ ].*"
    r"|training|(?:.*[/_ ])?grad(?:ient)?|(?:mean[_ ])?token",
    re.IGNORECASE,
)

_BY_CHANCE = {
    0: (
        "lambada triviaqa trivia_qa nq_open natural_questions webqs squad coqa drop jeopardy gsm8k"
        " humaneval mbpp hendrycks_math minerva_math qa_wikidata cs_algorithms dyck_languages"
        " bigbench_operators repeat_copy_logic conlang_translation simple_arithmetic arithmetic"
    ),
    1 / 10: "mmlu_pro",
    1 / 5: "commonsense_qa csqa mathqa math_qa aqua_rat",
    1 / 4: (
        "hellaswag hella swag arc_easy arc_challenge arc_e arc_c mmlu cmmlu ceval openbook_qa obqa"
        " sciq race logi_qa belebele medmcqa medqa gpqa headqa agi_eval_sat agi_eval_lsat"
        " conceptual_combinations understanding_fables"
    ),
    1 / 3: "social_iqa siqa anli mnli xnli cb",
    1 / 2: (
        "piqa winogrande winograd xwinograd winogender wsc wsc273 boolq copa xcopa storycloze"
        " xstorycloze rte wic sst2 qnli blimp strategy_qa"
    ),
}
_CHANCES = {task: chance for chance, tasks in _BY_CHANCE.items() for task in tasks.split()}


def task_of(metric: str) -> str | None:
    """`hellaswag` for `hellaswag_acc` or `eval/hellaswag/acc_norm`; None for any other metric."""
    match = _ACCURACY.fullmatch(metric)
    return match["task"] if match and not _NOT_TASKS.fullmatch(match["task"]) else None


def pattern_of(name: str) -> str:
    """Finds a name as whole words in lower-case text, however those are joined."""
    words = re.findall("[a-z0-9]+", name.lower()) or [re.escape(name.lower())]
    return f"(?:^|[^a-z0-9]){'[^a-z0-9]?'.join(words)}(?:[^a-z0-9]|$)"


_KNOWN = [(task, re.compile(pattern_of(task))) for task in sorted(_CHANCES, key=len, reverse=True)]


@cache
def benchmark_of(task: str) -> str:
    """The known benchmark of which a task is a variant, as `mmlu` of `mmlu_stem`; else the task."""
    return next((name for name, pattern in _KNOWN if pattern.search(task.lower())), task)


def chance_of(task: str) -> float | None:
    return _CHANCES.get(benchmark_of(task))
