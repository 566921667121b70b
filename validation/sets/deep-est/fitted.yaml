# Written by `hopsim calibrate`.
# Fitted to 31 rows, with a median error of 2.5% and a 90th percentile of 31.8%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
# No row shows these costs, so they are left out:
#   node.copy_rate, node.reduce_rate, node.shared_memory
#   mpi.step_overhead
version: 1
description: "The cluster module of DEEP-EST at Jülich, 50 nodes on EDR InfiniBand"
topology:
  fat_tree: {radix: 36, nodes: 50} # assumed: described as a non-blocking tree; EDR switches have 36 ports
link:
  bandwidth: 100Gb/s             # published: arXiv 2210.15315
switch:
  latency: 100.8ns               # fitted: not determined on its own
packet:
  header: 145B                   # fitted: not determined on its own
nic:
  latency: 415.9ns               # fitted: not determined on its own
  dma_latency: 809.0ns           # fitted: not determined on its own
  dma_rate: 2.144GB/s            # fitted: not determined on its own
  pio_rate: 2.996GB/s            # fitted: not determined on its own
  dma_chunk: 2KiB                # fitted: the best power of two
mpi:
  send_overhead: 175.3ns         # fitted: not determined on its own
  receive_overhead: 98.79ns      # fitted: not determined on its own
  eager_copy_rate: 18.84GB/s     # fitted: not determined on its own
  rendezvous_overhead: 1.601us   # fitted: not determined on its own
  eager_limit: 16KiB             # fitted: at least 16KiB and below 32KiB
  inline_limit: 16B              # fitted: at least 16B and below 32B
