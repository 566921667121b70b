# Written by `hopsim calibrate`.
# Fitted to 124 rows, with a median error of 2.3% and a 90th percentile of 12.1%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
version: 1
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
  copy_rate: 22.35GB/s           # fitted: within 11%
  reduce_rate: 22.39GB/s         # fitted: within 29%
mpi:
  progress: in-calls             # assumed
  send_overhead: 390.3ns         # fitted: not determined on its own
  receive_overhead: 87.96ns      # fitted: not determined on its own
  nonblocking_overhead: 1.126us  # fitted: within 12%
  step_overhead: 328.9ns         # fitted: not determined on its own
  issue_overhead: 623.6ns        # fitted: not determined on its own
  datatype_overhead: 4.123us     # fitted: within 11%
  eager_copy_rate: 12.74GB/s     # fitted: within 13%
  rendezvous_overhead: 2.495us   # fitted: within 36%
  eager_limit: 32KiB             # fitted: at least 32KiB and below 64KiB
  inline_limit: 16B              # fitted: at least 16B and below 32B
switch:
  latency: 114.4ns               # fitted: not determined on its own
packet:
  header: 257B                   # fitted: not determined on its own
nic:
  latency: 146.7ns               # fitted: not determined on its own
  dma_latency: 277.5ns           # fitted: not determined on its own
  dma_rate: 1.729GB/s            # fitted: not determined on its own
  pio_rate: 2.995GB/s            # fitted: not determined on its own
  engines: 2                     # fitted: the best of the alternatives
  dma_chunk: 512B                # fitted: the best power of two
