"""A step that redacts people's names with an NER model. It needs transformers and PyTorch.

dataledger ingest corpus/ --name web --step samples/steps/names.py:no_names
"""

from dataledger import steps

MODEL, COMMIT = "dslim/bert-base-NER", "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc"


def recogniser():
    from transformers import pipeline

    return pipeline("ner", MODEL, revision=COMMIT, aggregation_strategy="first", stride=64)


@steps.rewrite(load=recogniser, forget=True)
def no_names(docs, model, least: float = 0.5):
    """`forget` keeps the names out of the ledger's record of what was rewritten."""
    texts = []
    for text in docs["text"]:
        for found in sorted(model(text), key=lambda each: -each["start"]):
            if found["entity_group"] == "PER" and found["score"] >= least:
                text = f"{text[: found['start']]}<NAME>{text[found['end'] :]}"
        texts.append(text)
    return texts
