"""The built-in steps that a recipe's flags name. They run first, in this order."""

from dataclasses import replace

from dataledger.model.values import Json
from dataledger.settings.recipe import Recipe
from dataledger.steps import builtin
from dataledger.steps.step import Step

REASONS = ("license", "language", "quality")
"""What marks their removals."""


def _flagged(name: str, reason: str, **settings: Json) -> Step:
    step = builtin.named(name)
    checked = step.pin(settings) if step.pin else settings
    return replace(step, settings=checked, reason=reason, flagged=True)


def redaction(recipe: Recipe) -> list[Step]:
    return [] if recipe.pii == "off" else [_flagged("pii", "", report=recipe.pii == "report")]


def filters(recipe: Recipe) -> list[Step]:
    steps = []
    if recipe.allow_licenses:
        steps.append(_flagged("license", "license", allow=recipe.allow_licenses))
    if recipe.languages:
        steps.append(_flagged("language", "language", codes=recipe.languages))
    if recipe.quality:
        steps.append(_flagged(recipe.quality, "quality"))
    return steps
