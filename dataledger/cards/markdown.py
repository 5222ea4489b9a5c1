"""The cards that are Markdown: Hugging Face's, and the draft of the EU's public summary."""

import re
from collections import Counter

import jinja2
import yaml
from markupsafe import Markup

from dataledger.cards.facts import DatasetFacts, Facts
from dataledger.inspection.coverage import opt_out_state
from dataledger.model.values import JsonObject

BLANK = "**[To be completed: the ledger does not know this.]**"
_HUB_LICENSES = re.compile(
    r"mit|isc|zlib|unlicense|apache-2\.0|mpl-2\.0|bsd-[23]-clause|cc0-1\.0|odc-by|odbl|pddl"
    r"|cc-by-(?:2\.[05]|[34]\.0)|cc-by-(?:sa|nc|nc-sa|nc-nd)-[34]\.0|cc-by-nd-4\.0"
)
"""The hub refuses a card whose licence is not in its list."""
_SIZES = ("1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T")


def _as_text(value: object) -> Markup:
    """Nothing in a label may start markup, a link or a new cell. `Markup` is what a macro made."""
    if isinstance(value, Markup):
        return value
    text = "not known" if value is None else f"{value:,}" if type(value) is int else str(value)
    escaped = re.sub(
        r"[^\w .,()'%;=+/-]|(?<!\w)_|_(?!\w)|^[-+=]", lambda m: f"&#{ord(m[0])};", text
    )
    return Markup(escaped.replace("www.", "www&#46;"))


def _rendered(template: str, **values: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("dataledger.cards"),
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        autoescape=True,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters["opt_out_state"] = opt_out_state
    return pages.get_template(template).render(blank=Markup(BLANK), **values)


def body(facts: Facts) -> str:
    return _rendered("card.md", facts=facts)


def tokens_by(facts: Facts, facet: str) -> Counter[str]:
    tokens: Counter[str] = Counter()
    for dataset in facts.datasets:
        tokens.update({each.name: each.tokens or 0 for each in dataset.facets.get(facet, ())})
    return tokens


def languages(facts: Facts) -> list[str]:
    """Those of at least a thousandth of the tokens, since a detector errs in the rest."""
    tokens = tokens_by(facts, "language")
    usual = (code for code, own in tokens.most_common() if own >= tokens.total() / 1000)
    return [code for code in usual if re.fullmatch("[a-z]{2,3}", code)]


def _size_category(dataset: DatasetFacts) -> str:
    place = min(max(len(str(sum(each.documents for each in dataset.splits))) - 3, 0), len(_SIZES))
    if not 0 < place < len(_SIZES):
        return "n>1T" if place else "n<1K"
    return f"{_SIZES[place - 1]}<n<{_SIZES[place]}"


def hugging_face(facts: Facts) -> str:
    """A dataset's front matter tells `load_dataset` the splits of a Parquet export."""
    names = (name.lower() for name, _ in tokens_by(facts, "license").most_common())
    licenses = [n if n == "unknown" or _HUB_LICENSES.fullmatch(n) else "other" for n in names]
    front: JsonObject = {
        "pretty_name": facts.name,
        "language": languages(facts),
        "license": list(dict.fromkeys(licenses)),
        "task_categories": ["text-generation"],
    }
    if not facts.stages:
        [dataset] = facts.datasets
        files = [{"split": s.name, "path": f"{s.name}-*.parquet"} for s in dataset.splits]
        front["size_categories"] = [_size_category(dataset)]
        front["configs"] = [{"config_name": "default", "data_files": files}]
    stated = {key: value for key, value in front.items() if value}
    return f"---\n{yaml.safe_dump(stated, sort_keys=False, width=10_000)}---\n\n{body(facts)}"


def eu_summary(facts: Facts, domains: list[str], domains_in_all: int) -> str:
    """After the Commission's template of July 2025, under Article 53(1)(d) of the AI Act."""
    counts = [stage.tokens for stage in facts.stages] or [facts.datasets[0].train_tokens]
    dates = [day for dataset in facts.datasets for day in dataset.dates or ()]
    return _rendered(
        "eu.md",
        facts=facts,
        tokens=None if None in counts else sum(count or 0 for count in counts),
        dates=(min(dates), max(dates)) if dates else None,
        is_all_dated=all(dataset.undated == 0 for dataset in facts.datasets),
        languages=languages(facts),
        domains=domains,
        domains_in_all=domains_in_all,
    )
