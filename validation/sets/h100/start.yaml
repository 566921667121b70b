description: A virtual machine with one H100 on PCIe 5.0 x16
topology:
  star: {nodes: 1}               # assumed: no row uses a network
