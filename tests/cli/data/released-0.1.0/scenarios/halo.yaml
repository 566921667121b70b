# A 3D stencil with its blocks on GPUs. Try --set workload.halo.overlap=true, or --buffer staged.
machine: angara-desmos
buffer: device
workload:
  halo:
    size: 512KiB          # a face of 256 x 256 doubles
    compute: 1ms
    residual: true
    iterations: 10
