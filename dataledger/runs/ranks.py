"""Which of a run's processes this one is."""

import os
import sys

_GLOBAL = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "NODE_RANK", "GROUP_RANK")
_MOST_A_NODE = 16


def _stated(name: str) -> int | None:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else None


def own_rank() -> int:
    """PyTorch's, else RANK. Other launchers may be nested, and then give only distinct numbers."""
    distributed = sys.modules.get("torch.distributed")  # It is asked only if the trainer uses it.
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    if (rank := _stated("RANK")) is not None:
        return rank
    outer, local = max(_stated(name) or 0 for name in _GLOBAL), _stated("LOCAL_RANK")
    return outer if local is None else outer * _MOST_A_NODE + local
