# Written by `hopsim calibrate`.
# Fitted to 36 rows, with a median error of 0.6% and a 90th percentile of 10.0%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
# No row shows these costs, so they are left out:
#   node.copy_rate, node.reduce_rate, node.shared_memory
#   mpi.step_overhead, gpu.peer
description: "Two nodes at Chemnitz, each with a Tesla K40c and a dual-port FDR adapter"
topology:
  star: {nodes: 2}               # assumed
link:
  bandwidth: 54.5Gb/s            # assumed: 4x FDR
gpu:
  count: 1                       # fitted: one for each rank that used a GPU
  to_gpu:
    latency: 5.369us             # fitted: not determined on its own
    rate: 18.10GB/s              # fitted: not determined on its own
  to_host:
    latency: 5.369us             # fitted: not determined on its own
    rate: 18.10GB/s              # fitted: not determined on its own
nic:
  count: 2                       # fitted: fewer links cannot carry what was measured
  latency: 428.2ns               # fitted: not determined on its own
  dma_latency: 3.044us           # fitted: not determined on its own
  dma_rate: 2.334GB/s            # fitted: within 25%
  rail_policy: stripe            # fitted: the best of the alternatives
  dma_chunk: 32KiB               # fitted: the best power of two
switch:
  latency: 100.9ns               # fitted: not determined on its own
packet:
  header: 280B                   # fitted: not determined on its own
mpi:
  send_overhead: 169.3ns         # fitted: not determined on its own
  receive_overhead: 102.4ns      # fitted: not determined on its own
  nonblocking_overhead: 483.7ns  # fitted: not determined on its own
  eager_copy_rate: 39.71GB/s     # fitted: not determined on its own
  rendezvous_overhead: 266.5ns   # fitted: not determined on its own
  gpu:
    overhead: 1.064us            # fitted: not determined on its own
    mapped_rate: 756.2MB/s       # fitted: within 7%
    direct_limit: 256B           # fitted: at least 2B and below 32KiB
    chunk: 64KiB                 # fitted: the best power of two
    mapped_limit: 16KiB          # fitted: at least 8KiB and below 32KiB
  eager_limit: 32KiB             # fitted: at least 32KiB and below 64KiB
