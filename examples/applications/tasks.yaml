# An uneven tree of fine tasks, with work stealing over the torus.
machine: angara-desmos
workload:
  tasks:
    threads: 4
    tree: {count: 50000, cpu: 50us, sigma: 1, input: 4KiB, output: 1KiB}
sweep:
  ranks: [1, 2, 4, 8, 16, 32]
