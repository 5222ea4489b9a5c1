"""A callback for PyTorch Lightning."""

from typing import Any

from lightning.pytorch import Callback

from dataledger.ledger import Ledger
from dataledger.runs.logger import Run
from dataledger.runs.metric_names import canonical


class LedgerCallback(Callback):
    """Logs a Trainer's run, and measures each of its train batches on every rank.

    `settings` are those of `Ledger.start_run`, and win over the Trainer's.
    """

    def __init__(self, name: str, ledger: Ledger | None = None, **settings: Any) -> None:
        self._name, self._path, self._settings = name, (ledger or Ledger()).path, settings
        self.run: Run | None = None
        self._logged_step = 0

    def on_train_start(self, trainer: Any, module: Any) -> None:
        sampling = trainer.distributed_sampler_kwargs or {}
        known = {
            "params": sum(each.numel() for each in module.parameters()),
            "steps": trainer.max_steps if trainer.max_steps > 0 else None,
            "devices": sampling.get("num_replicas"),
            "hardware": f"{trainer.world_size} x {module.device.type}",
            "resume": trainer.global_step > 0,
            "rank": trainer.global_rank,
        }
        if type(trainer.strategy).__name__.startswith(("FSDP", "DeepSpeed")):
            del known["params"]  # A rank has only its shard of them.
        self.run = Ledger(self._path).start_run(self._name, **known | self._settings)
        self._logged_step = trainer.global_step
        self.run.log(trainer.global_step)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, number: int) -> None:
        if self.run:
            self.run.saw(batch)

    def _log(self, trainer: Any, *, of_validation: bool) -> None:
        """Lightning keeps every metric's last value, so each kind is logged only when it is new."""
        metrics = {
            canonical(name): value
            for name, value in trainer.callback_metrics.items()
            if name.startswith(("val", "eval")) == of_validation
            and not name.endswith(("_step", "_epoch"))
        }
        if self.run:
            self.run.log(trainer.global_step, metrics)

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if self.run and trainer.global_step != self._logged_step:
            self._logged_step = trainer.global_step
            self.run.log(trainer.global_step)
            if trainer.global_step % max(trainer.log_every_n_steps, 1) == 0:
                self._log(trainer, of_validation=False)

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self._log(trainer, of_validation=True)

    def _finish(self, trainer: Any, status: str) -> None:
        if self.run:
            self.run.finish(status, steps=trainer.global_step)
        self.run = None

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._finish(trainer, "finished")

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self._finish(trainer, "failed")
