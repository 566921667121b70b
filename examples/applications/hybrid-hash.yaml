# A search through 2^36 keys, a million of them in each iteration. Almost nothing travels, so the
# schedule decides: an equal split waits for the slow GPUs.
machine: generic-edr
ranks: 4
workload:
  hybrid:
    iterations: 65536
    flops: 5e8            # some 500 operations for each MD5
    input: 16B
    output: 16B
    shared: 16B
    schedule: guided
    gpus: [[300Gflop/s], [1Tflop/s, 1Tflop/s, 300Gflop/s, 300Gflop/s]]
sweep:
  ranks: [1, 2, 4, 8, 16, 32]
  workload.hybrid.schedule: [equal, weighted, chunked, guided]
