# Lab 5: the switch of a 64-node IBM SP1 under uniform traffic, with and without its central queue.
machine:
  base: ibm-sp1
  topology:
    sp: {nodes: 64}
workload:
  traffic: {pattern: uniform, load: 1, measure: 2ms}
sweep:
  machine.switch.central_queue: [0B, 1KiB, 4KiB]
  workload.traffic.load: {from: 0.1, to: 0.9, step: 0.2}
