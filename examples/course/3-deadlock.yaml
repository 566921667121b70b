# Lab 3: a ring of eight with nothing to keep it from deadlock. Each node sends three places ahead.
machine:
  topology:
    torus: {dims: [8]}
  routing: {name: dimension-order, avoidance: none}
  link: {bandwidth: 1GB/s, latency: 1ns}
  switch: {latency: 3ns, buffer: 16B}
  packet: {payload: 8B, header: 0B}
workload:
  traffic: {pattern: tornado, load: 1, measure: 20us}
sweep:
  avoidance:
    none: {}
    dateline: {machine.routing.avoidance: dateline}
    bubble: {machine.routing.avoidance: bubble}
  workload.traffic.load: {from: 0.05, to: 0.4, step: 0.05}
  metric: traffic.accepted
