"""A callback for the Hugging Face Trainer."""

import math
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from dataledger.ledger import Ledger
from dataledger.runs.logger import Run
from dataledger.runs.metric_names import metrics_of_trainer
from dataledger.runs.model_config import shape_of


def _data_parallel(args: Any, model: Any) -> int:
    """The processes, less those that share a batch by tensor, context or sequence parallelism."""
    config = getattr(args, "parallelism_config", None)
    sizes = {way: getattr(config, f"{way}_size", None) or 1 for way in ("tp", "cp", "sp")}
    plugin = getattr(args, "hf_deepspeed_config", None)
    automatic = plugin.get_value("tensor_parallel.autotp_size") if plugin else None
    sizes["tp"] = max(sizes["tp"], getattr(model, "tp_size", None) or 1, automatic or 1)
    return max(int(args.world_size // math.prod(sizes.values())), 1)


class LedgerCallback(TrainerCallback):
    """Logs a Trainer's run. `settings` are those of `Ledger.start_run`, and win over the Trainer's.

    It measures each batch that the model is trained on, on every rank.
    """

    def __init__(self, name: str, ledger: Ledger | None = None, **settings: Any) -> None:
        self._ledger, self._settings = ledger or Ledger(), settings
        self._hook: Any = None
        self.run = Run(name)

    def _saw(self, model: Any, arguments: Any, keywords: Any) -> None:
        ids = keywords.get("input_ids", next(iter(arguments), None))
        if model.training and ids is not None:
            self.run.saw(ids, keywords.get("attention_mask"), keywords.get("labels"))

    def _finish(self, status: str, **settings: Any) -> None:
        if self._hook:
            self._hook.remove()
        self.run.finish(status, **settings)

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
            "rank": args.process_index,
            "devices": _data_parallel(args, model),
        }
        if hasattr(model, "num_parameters"):
            known["params"] = model.num_parameters()
            if self._settings.get("params_kind") == "non-embedding":
                layers = (model.get_input_embeddings(), model.get_output_embeddings())
                untied = layers[1] is not None and layers[1].weight is not layers[0].weight
                head = layers[1].weight.numel() if untied else 0
                known["params"] = model.num_parameters(exclude_embeddings=True) - head
            known["architecture"] = shape_of(model.config.to_dict())
        self._finish("failed")  # An earlier train() may have raised, or run out of memory.
        self.run = self._ledger.start_run(self.run.name, **known | self._settings)
        self.run.log(state.global_step)
        hook = torch.compiler.disable(self._saw)
        self._hook = model.register_forward_pre_hook(hook, with_kwargs=True)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.run.log(state.global_step)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        self.run.log(state.global_step, metrics_of_trainer(logs or {}))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.run.checkpoint(
            Path(args.output_dir, f"checkpoint-{state.global_step}"), state.global_step
        )

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_whole = state.global_step >= state.max_steps
        self._finish("finished" if is_whole else "interrupted", steps=state.global_step)
