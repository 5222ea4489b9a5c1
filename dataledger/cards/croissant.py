"""A card as MLCommons' Croissant 1.0, which also tells a loader the files of a Parquet export."""

import json

from dataledger.cards import markdown
from dataledger.cards.facts import Facts
from dataledger.model.values import JsonObject

_TERMS = (
    "citeAs column data dataType examples extract field fileProperty fileObject fileSet format"
    " includes isLiveDataset jsonPath key md5 parentField path recordSet references regex"
    " repeated replace samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    **{term: f"cr:{term}" for term in _TERMS.split()},
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
}
_TEXT_COLUMNS = ("doc_id", "source_id", "text", "source", "license", "language", "url", "meta")


def _files(split: str) -> JsonObject:
    return {
        "@type": "cr:FileSet",
        "@id": f"{split}-files",
        "name": f"{split}-files",
        "encodingFormat": "application/x-parquet",
        "includes": f"{split}-*.parquet",
    }


def _records(split: str, is_packed: bool) -> JsonObject:
    kind = {"dataType": "sc:Integer", "repeated": True} if is_packed else {"dataType": "sc:Text"}
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"{split}/{column}",
            "name": f"{split}/{column}",
            **kind,
            "source": {"fileSet": {"@id": f"{split}-files"}, "extract": {"column": column}},
        }
        for column in (("input_ids",) if is_packed else _TEXT_COLUMNS)
    ]
    return {"@type": "cr:RecordSet", "@id": split, "name": split, "field": fields}


def json_ld(facts: Facts, is_packed: bool = False) -> str:
    """The description is the whole card. A run has no files of its own."""
    dates = sorted(str(day) for dataset in facts.datasets for day in dataset.dates or ())
    splits = [] if facts.stages else [each.name for each in facts.datasets[0].splits]
    licenses = markdown.tokens_by(facts, "license").most_common()
    steps = (text for each in facts.datasets for text in (*each.deduplication, *each.filters))
    described = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": facts.name,
        "identifier": [dataset.revision for dataset in facts.datasets],
        "description": markdown.body(facts),
        "license": [name for name, _ in licenses],
        "inLanguage": markdown.languages(facts),
        "temporalCoverage": dates and f"{dates[0]}/{dates[-1]}",
        "rai:dataPreprocessingProtocol": list(dict.fromkeys(steps)),
        "distribution": list(map(_files, splits)),
        "recordSet": [_records(split, is_packed) for split in splits],
    }
    return json.dumps({key: value for key, value in described.items() if value}, indent=1) + "\n"
