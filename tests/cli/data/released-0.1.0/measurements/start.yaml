# Lab 8: all that the data sheet says about the cluster.
topology:
  star: {nodes: 8}
link: {bandwidth: 100Gb/s}
