"""A ledger that uses every feature, and a way to read its pages without a browser."""

import re
from html import unescape

import numpy as np
from conftest import SAMPLES, jsonl, prose

from dataledger import Ledger
from dataledger.store.root import Store

HOSTILE = "<script>document.title='run'</script><img src=x onerror=alert(1)> \u202egnp.exe {{7*7}} "
LAO = "ນ້ຳຂອງໄຫຼຜ່ານນະຄອນຫຼວງວຽງຈັນ ແລະ ຄົນຈຳນວນຫຼາຍຫາປາຢູ່ທີ່ນັ້ນທຸກໆມື້ ເພື່ອນຳໄປຂາຍຢູ່ຕະຫຼາດ"
COMMON = prose("common", 30)
LONG_NAME = "a-sweep-with-a-long-name-" * 3
MINE = f"{SAMPLES}/steps/mine.py"


def _web(numbers):
    def text(n):
        english = (
            f"That is the story of {prose(n, 60 if n % 5 else 12)}, and it ends with the rest."
        )
        return (
            english
            + " ####" * 20 * (n % 7 == 1)
            + " 7" * (n % 9)
            + "\nShare this page" * (n % 4 == 0)
        )

    return [
        {"id": f"w{n}", "text": text(n), "source": [None, "news", "blogs"][n % 3], "license": "MIT" if n % 2 else None}
        for n in numbers
    ]  # fmt: skip


def _copies(records, times, mark):
    return [r | {"id": f"{r['id']}-{mark}{n}"} for r in records for n in range(times)]


def datasets(ledger, folder):
    made = iter(range(99))

    def ingest(records, name, **settings):
        path = jsonl(folder / f"{next(made)}.jsonl", records)
        return ledger.ingest(path, name, tokenizer="bytes", **settings)

    ledger.ingest(SAMPLES / "corpus", "demo", tokenizer="bytes", split="80/10/10")
    ledger.audit("demo", SAMPLES / "quiz.jsonl")
    ingest(
        [*_web(range(120)), *_copies(_web(range(30)), 1, "a"), *_copies(_web([2]), 9, "b")],
        "web",
        split="70/15/15",
    )
    ingest([*_web(range(120, 140)), *_copies(_web([2, 3]), 2, "c")], "web", append=True)
    ledger.derive("web", "gopher", steps=[f"{MINE}:no_footer", "gopher"])
    ledger.derive("gopher", "later", where="source_id <> 'w13'")
    ledger.derive("web", "news", where="source = 'news'")
    ledger.derive("web", "other", minus=["news"])
    shared = ". ".join(prose(n, 10) for n in range(1000, 1007)) + ". "
    odd = [f"{prose(500 + n)} {COMMON}" + " 7" * n for n in range(1, 21)] + [
        f"{prose(530)}. {shared}{prose(531)}.",
        f"{prose(532, 80)}. {shared}{prose(533)}.\nShare this page",
        HOSTILE + prose(540, 12_000),
        f"{prose(541, 600)} {LAO} {prose(542)}",
    ]
    ingest(odd, "odd", split="100", steps=[f"{MINE}:digits", f"{MINE}:no_footer"], spans=True)
    ledger.audit("odd", jsonl(folder / "items.jsonl", [COMMON, LAO, "short"]))
    ledger.ingest(
        SAMPLES / "pages.jsonl",
        "pages",
        site_rules=SAMPLES / "sites",
        tokenizer="bytes",
        split="100",
    )
    ledger.register(
        jsonl(folder / "files.jsonl", [prose(f"f{n % 9}") for n in range(12)]),
        "files",
        tokenizer="bytes",
    )
    ingest(
        [*_web(range(200, 230)), *_copies(_web(range(200, 230)), 1, "d")], "asked", split="60/20/20"
    )
    ledger.takedown(where="source_id = 'w201'", reason="asked", yes=True)
    ledger.mix({"web[license = 'MIT']": 2, "files": 1}, "blend")
    ledger.export("blend", folder / "packed", "bin", context_length=64)


def runs(ledger, folder):
    tokens = np.fromfile(folder / "packed" / "train.bin", np.uint16)
    with ledger.start_run(
        "spiked",
        export=folder / "packed",
        batch_sequences=1,
        params=1e5,
        config={"notes": prose(0, 50)},
    ) as run:
        for step in range(1, 1201):
            run.saw(tokens.take(range(64 * step - 64, 64 * step), mode="wrap"))
            loss = 9 if step == 777 else np.nan if 300 < step < 330 else 2 + 3 / step**0.5
            run.log(step, train_loss=loss, **{"val_loss": loss + 0.2} if step % 100 == 0 else {})
    for end in "ab":
        with ledger.start_run(
            LONG_NAME + end, dataset="web", init_from="spiked", params=1e5, batch_tokens=64
        ) as run:
            for step in range(1, 9):
                run.log(step, train_loss=ord(end) / 50 + 1 / step, piqa_acc=0.6)
    ledger.import_runs([SAMPLES / "study" / "runs.csv", SAMPLES / "study" / "curves.csv"])
    ledger.fit("mine", where="role = 'grid'", bootstraps=10)
    ledger.import_runs(SAMPLES / "simulated" / "mixtures.csv")
    ledger.fit("weights", "mixture", metric="books")
    ledger.import_runs(SAMPLES / "simulated" / "started.csv")
    ledger.predict(run="big", record="big")


def built(folder):
    datasets(ledger := Ledger(folder / "ledger"), folder)
    runs(ledger, folder)
    return ledger


def client_of(ledger, folder):
    from dataledger.views.viewer.app import application

    client = application(Store(ledger.path), folder, "secret").test_client()
    assert client.get("/?token=secret").status_code == 200
    return client


def words_of(page):
    """What a page's HTML says."""
    body = re.sub(r"(?s)<(style|script).*?</\1>", "", page)
    return " ".join(
        unescape(re.sub(r"<[^>]*>", " ", re.sub("</?(mark|del|ins)>", "", body))).split()
    )


def link(page, text):
    """The address of the first link that has some text."""
    links = re.findall(r'(?s)<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', page)
    return unescape(next(address for address, inner in links if text in words_of(inner)))
