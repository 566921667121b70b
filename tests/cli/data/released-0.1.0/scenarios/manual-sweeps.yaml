machine: generic-edr
workload:
  benchmark: {name: alltoall, size: 64KiB}
ranks: 64
prices: {port: 350, cable: 400}
sweep:
  network:                                   # named alternatives
    torus: {machine.topology.torus: {dims: [4, 4, 4]}}
    fat-tree: {machine.topology.fat_tree: {down: [8, 8], up: [1, 8]}}
    SP: {machine: ibm-sp2, prices.port: 100}
  machine.link.latency: [25ns, 100ns]        # a key and its values
  seeds: 5
  baseline: {network: torus}
