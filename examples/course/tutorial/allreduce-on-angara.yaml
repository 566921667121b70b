machine: angara-desmos
workload:
  benchmark: {name: allreduce}
sweep:
  workload.benchmark.algorithm: [recursive-doubling, ring, rabenseifner, hardware]
  workload.benchmark.size: {from: 256, to: 16MiB, times: 4}
  baseline: {workload.benchmark.algorithm: rabenseifner}
