"""Leakage: what a training split holds of the sets that it will be evaluated on."""
