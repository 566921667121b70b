# Compact or scattered placement, and which rank order? A 4x4x4 stencil on an 8x8x8 torus.
machine:
  base: angara-desmos
  topology:
    torus: {dims: [8, 8, 8]}
  pcie: {generation: 4}
workload:
  halo: {grid: [4, 4, 4], size: 256KiB, periodic: false, iterations: 3}
ranks: 64
sweep:
  nodes:
    a 4x4x4 box: {placement: {sub_torus: {dims: [4, 4, 4]}}}
    one plane: {placement: block}
    one plane, any order: {placement: shuffled}
    anywhere: {placement: random}
  seeds: 5
  metric: [time_s, hop_bytes]
