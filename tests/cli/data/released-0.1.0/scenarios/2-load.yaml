# Lab 2: latency against load, on a mesh and on a torus. A byte takes 1 ns on a link, and a hop 4 ns.
machine:
  topology:
    mesh: {dims: [4, 4]}
  link: {bandwidth: 1GB/s, latency: 1ns}
  switch: {latency: 3ns, virtual_channels: 4, buffer: 16B}
  packet: {payload: 8B, header: 0B}
workload:
  traffic: {pattern: bit-complement, load: 0.01, measure: 20us}
sweep:
  network:
    mesh: {}
    torus: {machine.topology: {torus: {dims: [4, 4]}}}
  workload.traffic.load: {from: 0.05, to: 0.95, step: 0.1}
