# Written by `hopsim calibrate`.
# Fitted to 9 rows, with a median error of 0.1% and a 90th percentile of 0.3%.
# A value that is not determined on its own gives the right times together with the others,
# but is no basis for a what-if question about that key.
# No row shows these costs, so they are left out:
#   node.shared_memory
topology:
  star: {nodes: 8}               # given
link:
  bandwidth: 100Gb/s             # given
switch:
  latency: 100.7ns               # fitted: not determined on its own
packet:
  header: 48B                    # fitted: not determined on its own
nic:
  latency: 349.2ns               # fitted: not determined on its own
  dma_latency: 252.4ns           # fitted: not determined on its own
  bandwidth: 8.992GB/s           # fitted: not determined; it could be nic.engine_rate
node:
  copy_rate: 8.488GB/s           # fitted: not determined on its own
  reduce_rate: 2.617GB/s         # fitted: not determined on its own
mpi:
  send_overhead: 144.0ns         # fitted: not determined on its own
  receive_overhead: 97.31ns      # fitted: not determined on its own
  step_overhead: 9.156ns         # fitted: not determined on its own
  rendezvous_overhead: 497.5ns   # fitted: not determined on its own
  eager_limit: 8KiB              # fitted: at least 8KiB and below 16KiB
  copy_limit: 256B               # fitted: at least 256B and below 512B
