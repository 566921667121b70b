# Strong scaling of a Lennard-Jones liquid.
machine: angara-desmos
workload:
  molecular_dynamics: {atoms: 32000, iterations: 100}
sweep:
  ranks: [1, 2, 4, 8, 16, 32]
