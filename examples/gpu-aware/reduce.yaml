# Reduce with GPU buffers on Desmos: staged by the application, or left to a GPU-aware MPI?
# The GPU, PCIe and MPI values of both presets are assumed, not measured.
machine: angara-desmos
workload:
  benchmark: {name: reduce, buffer: device, timing: barrier-max}
ranks: 32
sweep:
  network:
    Angara: {}
    FDR: {machine: desmos-fdr}
  path:
    staged: {workload.benchmark.buffer: staged}
    GPU-aware: {}                # the library reduces on the host
    GPU-aware with kernels: {machine.mpi.gpu.reduce_on: gpu}
    GPUDirect: {machine.mpi.gpu.transfer: direct, machine.mpi.gpu.reduce_on: gpu}
  workload.benchmark.size: 4..64MiB
  baseline: {path: staged}
