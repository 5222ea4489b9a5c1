"""These need transformers, which needs tokenizers 0.x: CI runs them in an environment of their own."""

from contextlib import redirect_stderr, redirect_stdout

import pytest
from conftest import column

transformers = pytest.importorskip("transformers")
SHAPE = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}


def model_of(family, **more):
    config = transformers.AutoConfig.for_model(family, **SHAPE, **more)
    return transformers.AutoModelForCausalLM.from_config(config)


def test_the_callback_with_a_real_trainer(ingest, ledger, tmp_path):
    from dataledger.trainer import LedgerCallback

    ingest(["a" * 128])
    data = [{"input_ids": [n % 64] * 8, "labels": [n % 64] * 8} for n in range(16)]
    arguments = transformers.TrainingArguments(
        tmp_path / "out", max_steps=10, per_device_train_batch_size=2, gradient_accumulation_steps=2,
        logging_steps=2, eval_strategy="steps", eval_steps=5, save_steps=5, report_to=[], use_cpu=True,
    )  # fmt: skip
    model = model_of("gpt2")
    for checkpoint in (None, str(tmp_path / "out" / "checkpoint-5")):
        callback = LedgerCallback("r", ledger, dataset="web", context_length=8)
        trainer = transformers.Trainer(
            model, arguments, train_dataset=data, eval_dataset=data, callbacks=[callback]
        )
        trainer.train(resume_from_checkpoint=checkpoint)
        found = ledger.show_run("r")
        assert [found.run[key] for key in ("batch_tokens", "steps", "epochs")] == [32, 10, 2.5]
        assert found.run["params"] == model.num_parameters()
        assert found.curves["train_loss"] == {
            e["step"]: e["loss"] for e in trainer.state.log_history if "loss" in e
        }
        assert list(found.curves["val_loss"]) == [5, 10]
        assert {row["step"] for row in found.checkpoints} == {5, 10}
    ledger.import_runs(tmp_path / "out" / "checkpoint-10", name="again")
    assert column(ledger, "SELECT count(DISTINCT val_loss) FROM runs") == [1]


def test_padding_accumulation_and_a_smaller_batch_after_running_out_of_memory(ledger, tmp_path):
    import torch

    from dataledger.trainer import LedgerCallback

    def collate(rows):
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True)
        return {"input_ids": ids, "attention_mask": ids > 0, "labels": ids.where(ids > 0, -100)}

    class Cramped(transformers.Trainer):
        def training_step(self, model, inputs, *more):
            loss = super().training_step(model, inputs, *more)
            if len(inputs["input_ids"]) > 3:
                raise RuntimeError("CUDA out of memory.")
            return loss

    data = [[1 + n] * (2 + n % 11) for n in range(22)]
    arguments = transformers.TrainingArguments(
        tmp_path, num_train_epochs=2, per_device_train_batch_size=4, gradient_accumulation_steps=3, auto_find_batch_size=True,
        eval_strategy="epoch", save_strategy="no", report_to=[], use_cpu=True, remove_unused_columns=False, logging_steps=1,
    )  # fmt: skip
    callback = LedgerCallback("r", ledger, context_length=32)
    trainer = Cramped(model_of("gpt2"), arguments, collate, data, data, callbacks=[callback])
    with (tmp_path / "said.log").open("w") as log, redirect_stdout(log), redirect_stderr(log):
        trainer.train()
    found = ledger.show_run("r")
    assert (found.run["processed_tokens"], found.run["steps"]) == (2 * sum(map(len, data)), 6)
    assert not ledger.sql("FROM run_findings WHERE finding = 'batch_differs'")
    ledger.import_runs(tmp_path / "said.log")
    assert ledger.show_run("said").curves["val_loss"] == pytest.approx(
        found.curves["val_loss"], 1e-3
    )


def test_the_lightning_callback(ledger, tmp_path):
    lightning = pytest.importorskip("lightning")
    import torch

    from dataledger.lightning import LedgerCallback

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(64, 1)

        def training_step(self, batch):
            self.log("train_loss", loss := self.table(batch["input_ids"]).square().mean())
            return loss

        def validation_step(self, batch):
            self.log("val_loss", 2.5, batch_size=1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    data = torch.utils.data.DataLoader(
        [{"input_ids": torch.arange(n, n + 20)} for n in range(24)], 3
    )
    for epochs, checkpoint in ((1, None), (2, tmp_path / "saved")):
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=epochs, accumulate_grad_batches=2, log_every_n_steps=2, logger=False,
            enable_checkpointing=False, callbacks=[LedgerCallback("r", ledger)],
        )  # fmt: skip
        trainer.fit(Model(), data, data, ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / "saved")
    found = ledger.show_run("r")
    assert [found.run[key] for key in ("processed_tokens", "batch_tokens", "steps")] == [
        960,
        120,
        8,
    ]
    assert (list(found.curves["train_loss"]), found.curves["val_loss"]) == (
        [2, 4, 6, 8],
        {4: 2.5, 8: 2.5},
    )


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(
    "family", ["gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3", "gemma"]
)
def test_params_from_a_config_equal_the_models(ledger, tmp_path, family, tied):
    more = {} if family.startswith("gpt") else {"num_key_value_heads": 2, "intermediate_size": 40}
    model = model_of(family, tie_word_embeddings=tied, **more)
    model.config.save_pretrained(tmp_path)
    assert ledger.add_run("r", model_config=tmp_path).run["params"] == model.num_parameters()
