"""What `dataledger` exports."""

from dataledger import lazy
from dataledger.errors import InputError, LedgerError, UsageError
from dataledger.execution import Execution
from dataledger.ledger import Ledger
from dataledger.model.results import (
    Audit,
    Overlap,
    Preview,
    Report,
    Scores,
    SetResult,
    Spans,
    Summary,
    Takedown,
    Transfer,
    Verification,
)
from dataledger.model.run import Comparison, RunCheck, RunDetails, RunImport
from dataledger.model.scaling import Choice, Fit, Plan, Prediction, Study
from dataledger.runs.logger import Run
from dataledger.settings.recipe import Recipe
from dataledger.version import __version__

with lazy.imports():
    import datasketch

    from dataledger.text import minhash

__all__ = [
    "Audit",
    "Choice",
    "Comparison",
    "Execution",
    "Fit",
    "InputError",
    "Ledger",
    "LedgerError",
    "Overlap",
    "Plan",
    "Prediction",
    "Preview",
    "Recipe",
    "Report",
    "Run",
    "RunCheck",
    "RunDetails",
    "RunImport",
    "Scores",
    "SetResult",
    "Spans",
    "Study",
    "Summary",
    "Takedown",
    "Transfer",
    "UsageError",
    "Verification",
    "__version__",
    "signature",
]


def signature(text: str) -> "datasketch.MinHash":
    """A text's MinHash, as ingest makes it, to query `Ledger.minhash` with."""
    return minhash.of_text(text)
