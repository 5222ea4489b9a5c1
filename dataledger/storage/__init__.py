"""Files and folders, on a disk or an object store. It knows nothing of ledgers."""
