topology:
  fat_tree: {radix: 12, nodes: 32, taper: 2}
link: {bandwidth: 100Gb/s, latency: 25ns}
switch: {latency: 130ns}
nic: {latency: 300ns}
mpi: {send_overhead: 150ns, receive_overhead: 150ns, eager_limit: 16KiB}
