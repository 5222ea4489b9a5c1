"""A callback for the Hugging Face Trainer."""

from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from dataledger.ledger import Ledger
from dataledger.runs.logger import Run
from dataledger.runs.metric_names import metrics_of_trainer
from dataledger.runs.model_config import shape_of


class LedgerCallback(TrainerCallback):
    """Logs a Trainer's run. `settings` are those of `Ledger.start_run`, and win over the Trainer's.

    The Trainer knows its batch in sequences only: give `context_length` or `batch_tokens` for B.
    """

    def __init__(self, name: str, ledger: Ledger | None = None, **settings: Any) -> None:
        self._ledger, self._settings = ledger or Ledger(), settings
        self.run = Run(name)

    def on_train_begin(
        self, args: Any, state: Any, control: Any, model: Any = None, **_: Any
    ) -> None:
        known = {
            "steps": state.max_steps,
            "seed": args.seed,
            "optimizer": getattr(args.optim, "value", args.optim),
            "learning_rate": args.learning_rate or None,
            "lr_schedule": getattr(args.lr_scheduler_type, "value", args.lr_scheduler_type),
            "regularization": {"weight_decay": args.weight_decay, "clip": args.max_grad_norm},
            "hardware": f"{args.world_size} x {args.device.type}",
            "resume": state.global_step > 0,
            "rank": 0 if state.is_world_process_zero else 1,
        }
        if hasattr(model, "num_parameters"):
            known["params"] = model.num_parameters()
            if self._settings.get("params_kind") == "non-embedding":
                layers = (model.get_input_embeddings(), model.get_output_embeddings())
                untied = layers[1] is not None and layers[1].weight is not layers[0].weight
                head = layers[1].weight.numel() if untied else 0
                known["params"] = model.num_parameters(exclude_embeddings=True) - head
            known["architecture"] = shape_of(model.config.to_dict())
        if "context_length" in self._settings and "batch_tokens" not in self._settings:
            known["batch_sequences"] = args.train_batch_size
            known |= {"accumulation": args.gradient_accumulation_steps, "devices": args.world_size}
        self.run.finish("failed")  # An earlier train() of this Trainer may have raised.
        self.run = self._ledger.start_run(self.run.name, **known | self._settings)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        self.run.log(state.global_step, metrics_of_trainer(logs or {}))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.run.checkpoint(
            Path(args.output_dir, f"checkpoint-{state.global_step}"), state.global_step
        )

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_whole = state.global_step >= state.max_steps
        self.run.finish("finished" if is_whole else "interrupted", steps=state.global_step)
