# C = A B for 8192 x 8192 floats, a row of C in each iteration. Every GPU needs all of B,
# whose broadcast and copy do not shrink as nodes are added.
machine:
  base: generic-edr
  # Without this the library's choice changes with the ranks, and the curve jumps.
  collectives: {force: {bcast: {algorithm: scatter-ring}}}
ranks: 4
workload:
  hybrid:
    iterations: 8192
    flops: 134217728      # 2 x 8192 x 8192
    input: 32KiB
    output: 32KiB
    shared: 256MiB
    # Nodes with one GPU and nodes with four, in turn.
    gpus: [[400Gflop/s], [400Gflop/s, 400Gflop/s, 400Gflop/s, 400Gflop/s]]
sweep:
  ranks: [1, 2, 4, 8, 16, 32]
