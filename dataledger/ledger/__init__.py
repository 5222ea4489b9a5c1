"""The library's front door. Each method is a command, and imports only what it needs."""

from dataledger.ledger.replaying import Replaying
from dataledger.ledger.runs import Runs
from dataledger.ledger.scaling import Scaling
from dataledger.ledger.sharing import Sharing


class Ledger(Replaying, Sharing, Runs, Scaling):
    """A ledger folder: `path`, else $DATALEDGER_HOME, else ./.dataledger.

    `execution` says how its passes over a corpus are run; it never changes their results.
    """
