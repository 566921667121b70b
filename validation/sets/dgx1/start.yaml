description: One DGX-1, with its GPUs on PCIe 3.0 x16
topology:
  star: {nodes: 1}               # assumed: no row uses a network
