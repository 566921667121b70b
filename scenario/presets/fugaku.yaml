description: A job on Fugaku at RIKEN, on its own logical 3D torus of the Tofu network
topology:
  torus: {dims: [8, 8, 8]}       # assumed
link:
  bandwidth: 6.8GB/s             # published: arXiv 2508.17311
  latency: 50ns                  # assumed
host_link:
  bandwidth: unlimited           # assumed: the router is on the processor's chip
  latency: 0ns                   # assumed
switch:
  latency: 50ns                  # assumed
node:
  flop_rate: 10Gflop/s           # assumed
nic:
  engines: 6                     # assumed
mpi:
  send_overhead: 450ns           # assumed
  receive_overhead: 450ns        # assumed
