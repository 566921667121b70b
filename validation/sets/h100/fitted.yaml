# Written by `hopsim calibrate`.
# Fitted to 40 rows, with a median error of 1.8% and a 90th percentile of 10.9%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
# No row shows these costs, so they are left out:
#   nic.latency, node.copy_rate, node.reduce_rate
#   node.shared_memory, mpi.step_overhead, gpu.peer
version: 1
description: "A virtual machine with one H100 on PCIe 5.0 x16"
topology:
  star: {nodes: 1}               # assumed: no row uses a network
gpu:
  count: 1                       # fitted: one for each rank that used a GPU
  to_gpu:
    latency: 7.359us             # fitted: within 7%
    rate: 45.68GB/s              # fitted: within 5%
    pageable_latency: 6.914us    # fitted: within 5%
    pageable_rate: 11.68GB/s     # fitted: within 6%
    pageable_chunk: 64KiB        # fitted: the best power of two
  to_host:
    latency: 6.528us             # fitted: within 4%
    rate: 51.30GB/s              # fitted: within 8%
    pageable_latency: 7.786us    # fitted: within 5%
    pageable_rate: 11.50GB/s     # fitted: within 5%
