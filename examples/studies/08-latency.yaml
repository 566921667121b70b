# How much extra latency can an application bear? A message passes two NICs, so it pays twice this.
machine: generic-edr
ranks: 64
sweep:
  code:
    molecular dynamics: {workload.molecular_dynamics: {atoms: 128000, iterations: 10}}
    wavefront: {workload.wavefront: {cells: [64, 64, 64]}}
    FFT: {workload.fft: {points: [256, 256, 256]}}
  machine.nic.latency: [100ns, 300ns, 1us, 3us, 10us, 30us]
  baseline: {machine.nic.latency: 100ns}
