"""What `fit`, `plan` and `study` assume unless told otherwise."""

BOOTSTRAPS, SEED = 400, 0
GPU_FLOPS, UTILIZATION = 9.89e14, 0.4
"""An H100's dense BF16 peak, and the share of it that is reached."""
BATCH_TOKENS = 524_288
CONTEXT_LENGTH = 1024
VOCAB_SIZE, BYTES_VOCAB_SIZE = 50_304, 257
LEADING_LAW = "besiroglu"
"""What a plan recommends by when the ledger has no fit that reaches its budget."""
