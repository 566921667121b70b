# A message with GPU buffers on Desmos: staged by the application, or left to a GPU-aware MPI?
# The GPU, PCIe and MPI values of both presets are assumed, not measured.
machine: angara-desmos
workload:
  benchmark: {name: pingpong, buffer: device}
ranks: 2
sweep:
  network:
    Angara: {}
    FDR: {machine: desmos-fdr}
  path:
    staged: {workload.benchmark.buffer: staged}
    GPU-aware: {}                # the library chooses the way by size
    GPUDirect: {machine.mpi.gpu.transfer: direct}
  workload.benchmark.size: 4..64MiB
  baseline: {path: staged}
