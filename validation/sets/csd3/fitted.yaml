# Written by `hopsim calibrate`.
# Fitted to 70 rows, with a median error of 0.8% and a 90th percentile of 6.3%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
# No row shows these costs, so they are left out:
#   node.copy_rate, node.reduce_rate, node.shared_memory
#   mpi.step_overhead
version: 1
description: "Two nodes in one rack of CSD3 at Cambridge, on InfiniBand"
topology:
  star: {nodes: 2}               # assumed: one rack, one switch
link:
  bandwidth: 100Gb/s             # published: github.com/stackhpc/hpc-tests
switch:
  latency: 100.6ns               # fitted: not determined on its own
packet:
  header: 84B                    # fitted: within 11%
nic:
  latency: 325.6ns               # fitted: not determined on its own
  dma_latency: 266.0ns           # fitted: within 26%
  dma_rate: 6.553GB/s            # fitted: not determined on its own
  pio_rate: 7.146GB/s            # fitted: not determined on its own
  dma_chunk: 16KiB               # fitted: the best power of two
mpi:
  send_overhead: 127.0ns         # fitted: not determined on its own
  receive_overhead: 89.13ns      # fitted: not determined on its own
  eager_copy_rate: 14.69GB/s     # fitted: within 22%
  rendezvous_overhead: 291.5ns   # fitted: not determined on its own
  eager_limit: 8KiB              # fitted: at least 8KiB and below 16KiB
  inline_limit: 128B             # fitted: at least 128B and below 256B
