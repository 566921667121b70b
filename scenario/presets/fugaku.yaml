# Written by `hopsim calibrate`.
# Fitted to 124 rows, with a median error of 2.1% and a 90th percentile of 12.3%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
description: "Fugaku at RIKEN, where each job gets a logical 3D torus of its own on the Tofu network"
topology:
  torus: {dims: [16, 16, 16]}    # assumed: a job of 4,096 nodes, which a run without a rank count gets
allocations:
  - {nodes: 8, topology: {torus: {dims: [2, 2, 2]}}} # assumed: the nearest to a cube
  - {nodes: 16, topology: {torus: {dims: [4, 2, 2]}}} # assumed: the nearest to a cube
  - {nodes: 32, topology: {torus: {dims: [4, 4, 2]}}} # assumed: the nearest to a cube
  - {nodes: 64, topology: {torus: {dims: [4, 4, 4]}}} # assumed: the nearest to a cube
  - {nodes: 128, topology: {torus: {dims: [8, 4, 4]}}} # assumed: the nearest to a cube
  - {nodes: 256, topology: {torus: {dims: [8, 8, 4]}}} # assumed: the nearest to a cube
  - {nodes: 512, topology: {torus: {dims: [8, 8, 8]}}} # assumed: the nearest to a cube
  - {nodes: 1024, topology: {torus: {dims: [16, 8, 8]}}} # assumed: the nearest to a cube
  - {nodes: 2048, topology: {torus: {dims: [16, 16, 8]}}} # assumed: the nearest to a cube
  - {nodes: 4096, topology: {torus: {dims: [16, 16, 16]}}} # assumed: the nearest to a cube
  - {nodes: 32768, topology: {torus: {dims: [32, 32, 32]}}} # assumed: the nearest to a cube
  - {nodes: 158976, topology: {torus: {dims: [48, 69, 48]}}} # assumed: the nearest to a cube
link:
  bandwidth: 6.8GB/s             # published: arXiv 2508.17311
host_link:
  bandwidth: unlimited           # assumed: the router is on the processor's chip
node:
  flop_rate: 10Gflop/s           # assumed: one core, sustained
  shared_memory:
    latency: 200ns               # assumed
    rate: 10GB/s                 # assumed
    bandwidth: 200GB/s           # assumed
  copy_rate: 22.48GB/s           # fitted: within 10%
  reduce_rate: 23.56GB/s         # fitted: within 30%
mpi:
  progress: in-calls             # assumed
  send_overhead: 532.4ns         # fitted: not determined on its own
  receive_overhead: 83.17ns      # fitted: not determined on its own
  nonblocking_overhead: 1.108us  # fitted: within 11%
  step_overhead: 360.9ns         # fitted: not determined on its own
  issue_overhead: 494.8ns        # fitted: not determined on its own
  datatype_overhead: 4.101us     # fitted: within 11%
  eager_copy_rate: 12.86GB/s     # fitted: within 13%
  rendezvous_overhead: 2.805us   # fitted: within 31%
  eager_limit: 32KiB             # fitted: at least 32KiB and below 64KiB
  inline_limit: 16B              # fitted: at least 16B and below 32B
switch:
  latency: 112.5ns               # fitted: not determined on its own
packet:
  header: 267B                   # fitted: not determined on its own
nic:
  latency: 83.65ns               # fitted: not determined on its own
  dma_latency: 264.7ns           # fitted: not determined on its own
  dma_rate: 1.628GB/s            # fitted: not determined on its own
  pio_rate: 2.997GB/s            # fitted: not determined on its own
  engines: 2                     # fitted: the best of the alternatives
  dma_chunk: 512B                # fitted: the best power of two
