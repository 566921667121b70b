# Faster links, a second rail or a second plane? Each doubles a node's bandwidth, at its own price.
machine:
  base: generic-edr
  topology:
    fat_tree: {down: [8, 4], up: [1, 4]}    # tapered 2:1
  nic: {rail_policy: stripe}
ranks_per_node: 2
prices: {nic: 900, port: 350, cable: 400}
sweep:
  network:
    one rail:
    faster links: {machine.link.bandwidth: 200Gb/s, prices: {nic: 1300, port: 500, cable: 600}}
    second rail: {machine.topology.fat_tree.parallel: [2, 1]}     # another NIC on the same switch
    second plane: {machine.topology.fat_tree.rails: 2}            # another NIC on a tree of its own
  code:
    FFT: {workload.fft: {points: [256, 256, 256], flops: 0.5}}
    stencil: {workload.halo: {size: 1MiB}}
    small allreduce: {workload.benchmark: {name: allreduce, size: 8, iterations: 100}}
  baseline: {network: one rail}
