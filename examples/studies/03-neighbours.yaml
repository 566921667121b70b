# Which job suffers from its neighbours? Three jobs of about one length share a dragonfly.
machine:
  base: generic-edr
  topology:
    dragonfly: {nodes_per_switch: 4, switches_per_group: 4, global_ports: 2}
jobs:
  - name: light stencil
    workload:
      halo: {size: 32KiB, compute: 10us, iterations: 40}
    ranks: 48
  - name: heavy alltoall
    workload:
      benchmark: {name: alltoall, size: 128KiB, algorithm: linear}
    ranks: 48
  - name: compute-bound
    workload:
      halo: {size: 32KiB, compute: 500us, iterations: 3}
    ranks: 48
sweep:
  nodes:
    own groups:
    mixed: {jobs.0.placement: random, jobs.1.placement: random, jobs.2.placement: random}
  seeds: 3
