"""datatrove's four MinHash stages with its defaults. Runs in datatrove's own environment.

Usage: peer_datatrove.py CORPUS_FOLDER WORK_FOLDER WORKERS
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    corpus, work, workers = sys.argv[1], sys.argv[2], int(sys.argv[3])
    signatures, buckets, removals = (f"{work}/{name}" for name in ("signatures", "buckets", "ids"))
    dropped = JsonlWriter(f"{work}/removed", compression=None)
    stages = [
        ([JsonlReader(corpus), minhash.MinhashDedupSignature(signatures)], workers),
        ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(buckets, removals)], 1),
        ([JsonlReader(corpus), minhash.MinhashDedupFilter(removals, dropped)], workers),
    ]
    for number, (steps, tasks) in enumerate(stages):
        logs = f"{work}/logs/{number}"
        LocalPipelineExecutor(steps, tasks=tasks, workers=workers, logging_dir=logs).run()
