# Written by `hopsim calibrate`.
# Fitted to 184 rows, with a median error of 2.0% and a 90th percentile of 18.8%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
version: 1
description: "Summit at ORNL, 4,608 nodes with six V100 GPUs each on a dual-rail EDR fat-tree"
topology:
  fat_tree: {down: [18, 16, 16], up: [1, 18, 16], rails: 2} # assumed: non-blocking, 18 nodes on a leaf
link:
  bandwidth: 100Gb/s             # assumed: 4x EDR
nic:
  count: 2                       # published: arXiv 2010.10378
  latency: 131.8ns               # fitted: not determined on its own
  dma_latency: 1.188us           # fitted: not determined on its own
  dma_rate: 16.62GB/s            # fitted: not determined on its own
  duplex_bandwidth: 14.50GB/s    # fitted: not determined on its own
  total_bandwidth: 15.45GB/s     # fitted: within 4%
  dma_chunk: 64KiB               # fitted: the best power of two
node:
  flop_rate: 10Gflop/s           # assumed: one core, sustained
  copy_rate: 12.13GB/s           # fitted: not determined on its own
  reduce_rate: 11.08GB/s         # fitted: not determined on its own
  shared_memory:
    latency: 91.80ns             # fitted: not determined on its own
    rate: 29.54GB/s              # fitted: within 16%
    eager_copy_rate: 15.64GB/s   # fitted: not determined on its own
    rendezvous_overhead: 842.2ns # fitted: not determined on its own
    eager_limit: 32KiB           # fitted: at least 32KiB and below 64KiB
gpu:
  count: 6                       # published: arXiv 2010.10378
  flop_rate: 5Tflop/s            # assumed: one GPU, sustained
  launch_latency: 5us            # assumed
  copy_rate: 400GB/s             # assumed
  reduce_rate: 270GB/s           # assumed
  to_gpu:
    latency: 12.40us             # fitted: within 4%
    rate: 35.27GB/s              # fitted: not determined; it could be gpu.to_host.rate
  to_host:
    latency: 11.57us             # fitted: within 4%
    rate: 38.57GB/s              # fitted: not determined; it could be gpu.to_gpu.rate
  peer:
    latency: 13.25us             # fitted: within 17%
    bandwidth: 71.60GB/s         # fitted: not determined on its own
mpi:
  progress: in-calls             # assumed
  send_overhead: 161.3ns         # fitted: not determined on its own
  receive_overhead: 112.7ns      # fitted: not determined on its own
  step_overhead: 244.2ns         # fitted: not determined on its own
  issue_overhead: 1.352us        # fitted: not determined on its own
  eager_copy_rate: 5.292GB/s     # fitted: within 45%
  rendezvous_overhead: 1.049us   # fitted: not determined on its own
  gpu:
    overhead: 2.217us            # fitted: within 6%
    collective_overhead: 8.590us # fitted: within 26%
    stage_collectives: true      # fitted: the best of the alternatives
    direct_limit: 256KiB         # fitted: at least 256KiB and below 512KiB
  eager_limit: 4KiB              # fitted: at least 4KiB and below 8KiB
switch:
  latency: 96.92ns               # fitted: not determined on its own
packet:
  header: 57B                    # fitted: not determined on its own
collectives:
  force:
    allreduce:
      algorithm: non-overlapping # fitted: the best of the alternatives
    reduce:
      algorithm: binomial        # fitted: part of the allreduce
    bcast:
      algorithm: knomial         # fitted: part of the allreduce
