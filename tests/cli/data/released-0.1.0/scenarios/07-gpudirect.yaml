# GPUDirect or copies through the host? The time for a message from one GPU to another node's.
machine: generic-edr
workload:
  benchmark: {name: pingpong, buffer: device}
ranks: 2
sweep:
  path:
    GPUDirect: {machine.mpi.gpu.transfer: direct}
    GPUDirect, NIC on the far socket: {machine.mpi.gpu.transfer: direct, machine.pcie.nic_slots: [1]}
    pipelined through the host: {machine.mpi.gpu.transfer: pipelined}
    copied by the application: {workload.benchmark.buffer: staged}
  workload.benchmark.size: {from: 1KiB, to: 64MiB, times: 4}
  baseline: {path: GPUDirect}
