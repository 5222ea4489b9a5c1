"""What a trainer really read, from samples of windows of token ids. NumPy alone, and no I/O.

A rank's `sampler` makes a `stream`. `attempts` keeps what the final model was trained on, and
`estimates` and `replays` compare that with the `reference` sample of the run's data.
"""
