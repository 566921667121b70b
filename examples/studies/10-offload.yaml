# What do hardware collectives gain over tuned software? Allreduce on a 256-node Angara torus.
machine:
  base: angara-desmos
  topology:
    torus: {dims: [4, 4, 4, 4]}
workload:
  benchmark: {name: allreduce}
sweep:
  allreduce:
    Open MPI's choice:
    MPICH's choice: {machine.collectives.selector: mpich}
    made for the torus: {workload.benchmark.algorithm: torus}
    in the routers: {workload.benchmark.algorithm: hardware}
  workload.benchmark.size: {from: 8, to: 2MiB, times: 8}
  baseline: {allreduce: Open MPI's choice}
