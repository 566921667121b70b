# Small blocks fill the pipeline sooner, large ones send fewer messages: sweep for the best.
machine: ibm-sp2
ranks: 16
workload:
  wavefront: {cells: [32, 32, 256], block: 8}
sweep:
  workload.wavefront.block: [1, 2, 4, 8, 16, 32, 64]
