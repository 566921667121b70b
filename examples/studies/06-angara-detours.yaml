# Which Angara routes and node subsets work around failed or busy nodes?
# Two routers of an 8x4x4 torus are dead, and a 32-rank alltoall has to find its nodes.
machine:
  base: angara-desmos
  topology:
    torus: {dims: [8, 4, 4]}
  failures: {switches: [1, 42]}     # (1, 0, 0) and (2, 1, 1)
workload:
  benchmark: {name: alltoall, size: 64KiB, algorithm: linear}
ranks: 32
sweep:
  nodes:
    an intact box: {placement.sub_torus: {dims: [2, 4, 4], origin: [4, 0, 0]}}
    round the dead ones: {placement.node_list: "[0,2-3,8-11,16-19,24-27,32-35,40-41,43,48-51,56-59,64-65]"}
    every fourth node: {placement: spread}
  routes:
    first and last steps: {machine.routing.repair: first-last-steps}
    shortest paths: {machine.routing.repair: shortest-path}
    up-down tables: {machine.routing: up-down}
  metric: [time_s, explanation.busiest_links.0.bytes]
