# How far can a fat-tree be tapered?
# A stencil code shares the tree with other users' traffic, on nodes scattered as in a busy cluster.
machine:
  base: generic-edr
  topology:
    fat_tree: {radix: 24, nodes: 192}
  routing: random-up
jobs:
  - name: stencil
    workload:
      halo: {size: 256KiB, compute: 1ms, iterations: 3}
    ranks: 64
    placement: random
  - name: others
    workload:
      traffic: {pattern: uniform, size: 256KiB}
prices: {port: 350, cable: 400}
sweep:
  jobs.1.workload.traffic.load: [0.05, 0.4]
  machine.topology.fat_tree.taper: [1, 2, 3, 5]
  seeds: 3
  metric: time_s
  baseline: {machine.topology.fat_tree.taper: 1}
