machine:                  # or a preset's name, or a path relative to this file
  base: angara-desmos     # optional: start from this, and override below
  topology:
    torus: {dims: [8, 8, 8]}
  link: {bandwidth: 10GB/s, latency: 100ns}
workload:
  benchmark: {name: allreduce, size: 64KiB, algorithm: recursive-doubling, iterations: 10}
ranks: 512                # default: the trace's count, else every node
model: flow               # analytic, flow or packet
seed: 1
