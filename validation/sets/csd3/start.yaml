description: Two nodes in one rack of CSD3 at Cambridge, on InfiniBand
topology:
  star: {nodes: 2}               # assumed: one rack, one switch
link:
  bandwidth: 100Gb/s             # published: github.com/stackhpc/hpc-tests
