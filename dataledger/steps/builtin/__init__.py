"""The steps that --step knows by name, a module each. A docstring's first line is its help."""

import importlib
from dataclasses import replace

from dataledger.errors import UsageError, option
from dataledger.model.listings import BuiltinStep
from dataledger.steps.step import Step

NAMES = (
    *("gopher", "c4", "fineweb", "length", "language", "license", "pii"),
    *("domains", "urls", "fasttext", "onnx"),
)
_C4_IN_FINEWEB = "c4(end_punctuation=False, min_line_words=3, min_sentences=5)"
PRESETS = {"fineweb": ("language", "gopher", _C4_IN_FINEWEB, "fineweb")}


def named(name: str) -> Step:
    if (key := name.lower()) not in NAMES:
        raise UsageError(
            f"There is no built-in step {name!r}. They are: {', '.join(NAMES)}. Name your own as"
            " FILE.py:NAME."
        )
    module = importlib.import_module(f"{__name__}.{key}")
    step: Step = module.STEP
    return replace(step, name=key, reference=key, version=module.VERSION)


def preset(name: str) -> tuple[str, ...]:
    if name.lower() not in PRESETS:
        raise UsageError(f"{option('--preset')} must be one of: {', '.join(PRESETS)}.")
    return PRESETS[name.lower()]


def described() -> list[BuiltinStep]:
    return [
        {
            "name": step.name,
            "kind": step.kind,
            "description": str(step.function.__doc__).partition("\n")[0],
            "settings": {
                n: None if p.default is p.empty else p.default for n, p in step.parameters.items()
            },
        }
        for step in map(named, NAMES)
    ]
