# Two jobs and background traffic on a tapered fat-tree. Run it with `hopsim run`.
machine:
  base: generic-edr
  topology:
    fat_tree: {down: [8, 4], up: [1, 2]}
jobs:
  - name: solver
    workload:
      halo: {size: 128KiB, compute: 50us, iterations: 10}
    ranks: 8
    placement: spread
  - name: checkpoint
    workload:
      benchmark: {name: gather, size: 1MiB}
    ranks: 8
    placement: random
    start: 200us
  - name: storage
    workload:
      traffic: {pattern: uniform, load: 0.1}
