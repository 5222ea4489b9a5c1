"""Read a tokenizer.json's settings, to tell whether a counter can stand in for it."""

from dataledger.model.values import JsonObject


class Unsupported(ValueError):
    """The tokenizer does something that a counter does not."""


def parts_of(settings: JsonObject, stage: str) -> list[JsonObject]:
    """The steps of the `normalizer` or the `pre_tokenizer`, in order."""
    if not (step := settings.get(stage)):
        return []
    if step["type"] != "Sequence":
        return [step]
    inner = step.get("normalizers") or step.get("pretokenizers") or ()
    return [part for each in inner for part in parts_of({stage: each}, stage)]


def changes_only_spaces(normalizer: JsonObject) -> bool:
    """Whether it trims, marks or squeezes spaces, each without a look at the words around."""
    if normalizer["type"] == "Replace":
        is_space = normalizer["pattern"] in ({"String": " "}, {"Regex": " {2,}"})
        return is_space and normalizer["content"] in (" ", "▁")
    return normalizer["type"] == "Strip" or normalizer == {"type": "Prepend", "prepend": "▁"}


def has_plain_added_tokens(settings: JsonObject) -> bool:
    return not all(token["special"] for token in settings.get("added_tokens") or ())
