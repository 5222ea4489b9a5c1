"""The constants that the counters' kernels share to read and to hash a text's bytes."""

import numpy as np

from dataledger.text.vectors import BELOW

ODD, OTHER_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
"""The factors of their hashes."""
MASKS = BELOW[::8].copy()
"""By a number of bytes: the mask that keeps the first so many of eight."""
