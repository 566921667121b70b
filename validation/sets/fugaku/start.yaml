description: Fugaku at RIKEN, where each job gets a logical 3D torus of its own on the Tofu network
topology:
  torus: {dims: [16, 16, 16]}    # assumed: a job of 4,096 nodes, which a run without a rank count gets
allocations:                     # assumed: the nearest to a cube
  - {nodes: 8, topology: {torus: {dims: [2, 2, 2]}}}
  - {nodes: 16, topology: {torus: {dims: [4, 2, 2]}}}
  - {nodes: 32, topology: {torus: {dims: [4, 4, 2]}}}
  - {nodes: 64, topology: {torus: {dims: [4, 4, 4]}}}
  - {nodes: 128, topology: {torus: {dims: [8, 4, 4]}}}
  - {nodes: 256, topology: {torus: {dims: [8, 8, 4]}}}
  - {nodes: 512, topology: {torus: {dims: [8, 8, 8]}}}
  - {nodes: 1024, topology: {torus: {dims: [16, 8, 8]}}}
  - {nodes: 2048, topology: {torus: {dims: [16, 16, 8]}}}
  - {nodes: 4096, topology: {torus: {dims: [16, 16, 16]}}}
  - {nodes: 32768, topology: {torus: {dims: [32, 32, 32]}}}
  - {nodes: 158976, topology: {torus: {dims: [48, 69, 48]}}}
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
mpi:
  progress: in-calls             # assumed
