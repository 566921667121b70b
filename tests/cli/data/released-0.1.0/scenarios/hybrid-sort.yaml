# 16 million keys of 4 bytes: each iteration bubble-sorts 16,384, and rank 0 merges the runs alone,
# which bounds the speed-up.
machine: generic-edr
ranks: 4
workload:
  hybrid:
    iterations: 1024
    flops: 5.4e8          # 16384^2 / 2 comparisons of 4 operations
    input: 64KiB
    output: 64KiB
    shared: 0B
    serial_flops: 6.7e8   # 10 levels of merging, at 4 operations a key
    threads: 4
    gpus: [[400Gflop/s], [400Gflop/s, 400Gflop/s, 400Gflop/s, 400Gflop/s]]
sweep:
  ranks: [1, 2, 4, 8, 16, 32]
