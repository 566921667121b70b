# Lab 6: a broadcast of 100 MB to 50 ranks. A message takes 10 us, plus its bytes at 10 Gb/s.
machine:
  loggp: {L: 10us, o: 0ns, g: 10us, G: 0.8ns}
workload:
  benchmark: {name: bcast, size: 100MB, algorithm: pipeline}
ranks: 50
sweep:
  workload.benchmark.algorithm: [pipeline, binary-tree, binomial]
  workload.benchmark.segment: [20kB, 50kB, 160kB, 400kB, 1MB, 4MB, 20MB, 100MB]
