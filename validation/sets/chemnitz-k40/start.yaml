description: Two nodes at Chemnitz, each with a Tesla K40c and a dual-port FDR adapter
topology:
  star: {nodes: 2}               # assumed
link:
  bandwidth: 54.5Gb/s            # assumed: 4x FDR
