# Latency against load on an 8x8 torus. With a flit as a byte and a cycle as a nanosecond, this is
# BookSim's input-queued router with four virtual channels of 16 flits and packets of 8.
machine:
  topology:
    torus: {dims: [8, 8]}
  link: {bandwidth: 1GB/s, latency: 1ns}
  switch: {latency: 3ns, virtual_channels: 4, buffer: 16B}
  packet: {payload: 8B, header: 0B}
workload:
  traffic:
    pattern: uniform
    load: [0.05, 0.2, 0.3, 0.4, 0.5, 0.55, 0.7]
    warmup: 2us
    measure: 10us
