# Written by `hopsim calibrate`.
# Fitted to 44 rows, with a median error of 0.8% and a 90th percentile of 7.9%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
# No row shows these costs, so they are left out:
#   nic.latency, node.copy_rate, node.reduce_rate
#   node.shared_memory, mpi.step_overhead, gpu.peer
version: 1
description: "One DGX-1, with its GPUs on PCIe 3.0 x16"
topology:
  star: {nodes: 1}               # assumed: no row uses a network
gpu:
  count: 1                       # fitted: one for each rank that used a GPU
  to_gpu:
    latency: 10.86us             # fitted: within 2%
    rate: 11.06GB/s              # fitted: within 2%
    pageable_latency: 9.153us    # fitted: within 3%
    pageable_rate: 10.63GB/s     # fitted: within 3%
    pageable_chunk: 512KiB       # fitted: the best power of two
  to_host:
    latency: 10.08us             # fitted: within 3%
    rate: 12.43GB/s              # fitted: within 2%
    pageable_latency: 11.94us    # fitted: within 3%
    pageable_rate: 12.46GB/s     # fitted: within 10%
