# Can broken links be left unrepaired? Each seed breaks other cables, and routes go round them.
machine: generic-edr
workload:
  benchmark: {name: alltoall, size: 64KiB, algorithm: pairwise}
sweep:
  network:
    fat-tree, 64 cables: {machine.topology.fat_tree: {down: [8, 8], up: [1, 8]}}
    torus, 192 cables: {machine.topology.torus: {dims: [4, 4, 4]}}
  machine.failures.random_links: [0, 1, 2, 4, 8, 16]
  seeds: 5
  baseline: {machine.failures.random_links: 0}
