# Lab 8: stands in for a real cluster. Its values are made up; run benchmarks on it before you read them.
base: 8-start.yaml
nic: {latency: 400ns, bandwidth: 9GB/s}
node: {reduce_rate: 2GB/s}
mpi: {send_overhead: 300ns, receive_overhead: 200ns, eager_limit: 8KiB, rendezvous_overhead: 500ns}
