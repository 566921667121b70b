# HPL on GPUs. Try --set workload.hpl.look_ahead=false, or another broadcast:
# --set machine.collectives.force.bcast.algorithm=scatter-ring
machine: angara-desmos
ranks: 16
buffer: device
workload:
  hpl: {order: 65536, block: 512, grid: [4, 4]}
