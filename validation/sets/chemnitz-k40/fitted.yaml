# Written by `hopsim calibrate`.
# Fitted to 36 rows, with a median error of 0.9% and a 90th percentile of 9.1%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
# No row shows these costs, so they are left out:
#   node.copy_rate, node.reduce_rate, node.shared_memory
#   mpi.step_overhead, gpu.peer
version: 1
description: "Two nodes at Chemnitz, each with a Tesla K40c and a dual-port FDR adapter"
topology:
  star: {nodes: 2}               # assumed
link:
  bandwidth: 54.5Gb/s            # assumed: 4x FDR
gpu:
  count: 1                       # fitted: one for each rank that used a GPU
  to_gpu:
    latency: 6.598us             # fitted: not determined on its own
    rate: 34.54GB/s              # fitted: not determined on its own
  to_host:
    latency: 6.598us             # fitted: not determined on its own
    rate: 34.54GB/s              # fitted: not determined on its own
nic:
  count: 2                       # fitted: fewer links cannot carry what was measured
  latency: 378.4ns               # fitted: not determined on its own
  dma_latency: 553.5ns           # fitted: not determined on its own
  dma_rate: 2.555GB/s            # fitted: within 37%
  rail_policy: stripe            # fitted: the best of the alternatives
  dma_chunk: 64KiB               # fitted: the best power of two
switch:
  latency: 100.8ns               # fitted: not determined on its own
packet:
  header: 254B                   # fitted: not determined on its own
mpi:
  send_overhead: 257.3ns         # fitted: not determined on its own
  receive_overhead: 117.3ns      # fitted: not determined on its own
  nonblocking_overhead: 473.1ns  # fitted: not determined on its own
  eager_copy_rate: 20.38GB/s     # fitted: not determined on its own
  rendezvous_overhead: 78.14ns   # fitted: not determined on its own
  gpu:
    overhead: 2.306us            # fitted: not determined on its own
    mapped_rate: 802.2MB/s       # fitted: within 24%
    direct_limit: 256B           # fitted: at least 2B and below 32KiB
    mapped_limit: 16KiB          # fitted: at least 8KiB and below 32KiB
  eager_limit: 2KiB              # fitted: at least 2KiB and below 4KiB
