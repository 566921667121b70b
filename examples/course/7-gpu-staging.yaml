# Lab 7: 16 MB from one GPU to another node's. Both copies and the wire carry 10 GB/s, and a copy takes 10 us to start.
machine:
  topology:
    star: {nodes: 2}
  link: {bandwidth: 10GB/s}
  gpu:
    count: 1
    copy_engines: 1
    to_host: {latency: 10us, rate: 10GB/s}
    to_gpu: {latency: 10us, rate: 10GB/s}
  pcie: {peer_read_rate: 2.5GB/s}
workload:
  benchmark: {name: pingpong, size: 16MB, buffer: device}
sweep:
  path:
    staged: {workload.benchmark.buffer: staged}
    pipelined: {machine.mpi.gpu.transfer: pipelined}
    GPUDirect: {machine.mpi.gpu.transfer: direct}
  machine.mpi.gpu.chunk: [25kB, 50kB, 100kB, 250kB, 500kB, 1MB, 2MB, 4MB, 8MB, 16MB]
