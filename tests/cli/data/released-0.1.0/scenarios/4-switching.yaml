# Lab 4: one packet along a line of switches. A byte takes 1 ns on a link, and a hop 8 ns.
machine:
  topology:
    mesh: {dims: [15]}
  link: {bandwidth: 1GB/s, latency: 8ns}
  host_link: {bandwidth: unlimited, latency: 0ns}
  packet: {payload: 100B, header: 0B}
workload:
  benchmark: {name: pingpong, size: 100, peer: 14}
model: packet
sweep:
  machine.switch.switching: [store-and-forward, cut-through]
  workload.benchmark.peer: {from: 1, to: 14, step: 1}
