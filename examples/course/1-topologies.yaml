# Lab 1: what the wiring alone says about 64 nodes.
machine:
  topology:
    mesh: {dims: [8, 8]}
  link: {bandwidth: 1GB/s, latency: 1ns}
