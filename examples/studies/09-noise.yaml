# At what scale does noise dominate? Every step of 100 us ends in an allreduce, which waits for the
# unluckiest rank. Both kinds of detour take 1% of each core.
machine:
  base: generic-edr
  topology:
    fat_tree: {radix: 36, nodes: 1024}
workload:
  halo: {dimensions: 2, size: 1KiB, compute: 100us, residual: true, iterations: 10}
sweep:
  noise:
    none:
    short, frequent detours: {machine.noise.os: {interval: 100us, duration: 1us}}
    long, rare detours: {machine.noise.os: {interval: 10ms, duration: 100us}}
    network jitter: {machine.noise.latency: {mean: 500ns, sigma: 1.5}}
  ranks: {from: 4, to: 1024, times: 4}
  seeds: 5
  baseline: {noise: none}
