"""Each export through its format's own reader, as the command prints it, is one clean pass."""

import argparse
import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import column, prose

from dataledger import Ledger
from dataledger.cli import main

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.xdist_group("readers")
LENGTH = 128
FINDINGS = ["replayed_data", "ranks_overlap", "held_out_seen", "other_data", "weights_differ"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    ledger = Ledger(tmp_path_factory.mktemp("readers") / "ledger")
    for name, words in (("web", 60), ("code", 20)):
        texts = [{"text": prose(f"{name}{n}", words + n % 30)} for n in range(600)]
        ledger.ingest(texts, name, tokenizer="bytes", split="90/5/5")
    ledger.mix({"web": 2, "code": 1}, "blend")
    return ledger


@pytest.fixture
def printed(mixed, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))

    def export(*words):
        arguments = ["--ledger", str(mixed.path), "export", *words, f"--out={tmp_path}/out"]
        said = CliRunner().invoke(main, arguments, catch_exceptions=False).output
        monkeypatch.chdir(tmp_path / "out")
        return said

    return export


@pytest.fixture
def group(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def passes(ledger, name, batches):
    """Those of each part, once it is certain that nothing was found."""
    with ledger.start_run(name, export=".") as run:
        for step, _ in enumerate(run.watch(batches), 1):
            run.log(step)
    assert not [each for each in ledger.check_run(name).findings if each.check in FINDINGS]
    assert (
        column(ledger, "SELECT processed_tokens / unique_tokens FROM runs WHERE run = ?", name)[0]
        > 0.9
    )
    return column(ledger, "SELECT passes FROM run_consumption WHERE run = ?", name)


@pytest.mark.parametrize(
    "words", [["web"], ["web", f"--context-length={LENGTH}"], ["blend", "--by-part"]], ids=" ".join
)
def test_megatron(mixed, printed, group, words):
    gpt = pytest.importorskip("megatron.core.datasets.gpt_dataset")
    from megatron.core.datasets.blended_megatron_dataset_builder import (
        BlendedMegatronDatasetBuilder,
    )
    from megatron.core.datasets.utils import get_blend_from_list

    parser = argparse.ArgumentParser()
    for split in ("train", "valid", "test"):
        parser.add_argument(f"--{split}-data-path", nargs="*")
    given = parser.parse_args(
        shlex.split(re.search("--train-data-path.*", printed(*words, "--format=megatron"))[0])
    )
    config = gpt.GPTDatasetConfig(
        random_seed=1, sequence_length=LENGTH, blend_per_split=list(map(get_blend_from_list, vars(given).values())),
        tokenizer=SimpleNamespace(eod=256, pad=None, vocab_size=257, unique_identifiers={}), reset_position_ids=False,
        reset_attention_mask=False, eod_mask_loss=False, path_to_cache="cache",
    )  # fmt: skip
    samples = mixed.show("blend").mixture.tokens // LENGTH * 98 // 100 if "blend" in words else None
    builder = BlendedMegatronDatasetBuilder(gpt.GPTDataset, [samples, 8, 8], lambda: True, config)
    train, validation, _ = builder.build()
    assert len(validation) >= 8
    assert set(passes(mixed, " ".join(words), torch.utils.data.DataLoader(train, 8))) == {1}
    if words[1:] == [f"--context-length={LENGTH}"]:
        ids = np.fromfile("train.bin", np.uint16)
        whole = {ids[at : at + LENGTH + 1].tobytes() for at in range(0, len(ids), LENGTH)}
        for sample in torch.utils.data.DataLoader(train, None):
            both = torch.cat([sample["tokens"], sample["labels"][-1:]])
            assert both.numpy().astype(np.uint16).tobytes() in whole


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_packed_rows_through_the_default_collator(mixed, printed, tmp_path, format):
    printed("blend", f"--format={format}", f"--context-length={LENGTH}")
    files = (
        {"path": "json", "data_files": "train-*"}
        if format == "jsonl"
        else {"path": str(tmp_path / "out")}
    )
    rows = datasets.load_dataset(**files, cache_dir=tmp_path, split="train")
    loader = torch.utils.data.DataLoader(
        rows, 7, True, collate_fn=transformers.default_data_collator
    )
    assert passes(mixed, format, loader) == [1, 1]


def test_the_printed_call_of_interleave_datasets(mixed, printed, tmp_path):
    [call] = re.findall(
        r"interleave_datasets\(.*", printed("blend", "--format=parquet", "--by-part")
    )
    parts = [
        datasets.Dataset.from_parquet(f"{name}/train-*", cache_dir=tmp_path)
        for name in ("1-web", "2-code")
    ]
    texts = eval(call, {"parts": parts, **vars(datasets)})["text"]
    assert len(set(texts)) == sum(map(len, parts))
    rows = ([*text.encode(), 256] for text in texts)
    assert min(passes(mixed, "interleaved", rows)) == 1


def test_flat_ids_as_nanogpt_maps_them(mixed, printed):
    printed("web", "--format=bin")
    ids = np.memmap("train.bin", np.uint16, "r")
    assert passes(mixed, "flat", (ids[at : at + LENGTH] for at in range(0, len(ids), LENGTH))) == [
        1
    ]
