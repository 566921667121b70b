description: The cluster module of DEEP-EST at Jülich, 50 nodes on EDR InfiniBand
topology:
  fat_tree: {radix: 36, nodes: 50}   # assumed: described as a non-blocking tree; EDR switches have 36 ports
link:
  bandwidth: 100Gb/s             # published: arXiv 2210.15315
