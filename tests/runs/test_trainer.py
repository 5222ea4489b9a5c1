"""These need transformers, which needs tokenizers 0.x: CI runs them in an environment of their own."""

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


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(
    "family", ["gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3", "gemma"]
)
def test_params_from_a_config_equal_the_models(ledger, tmp_path, family, tied):
    more = {} if family.startswith("gpt") else {"num_key_value_heads": 2, "intermediate_size": 40}
    model = model_of(family, tie_word_embeddings=tied, **more)
    model.config.save_pretrained(tmp_path)
    assert ledger.add_run("r", model_config=tmp_path).run["params"] == model.num_parameters()
