# A network like ResNet-50 on 32 GPUs. Try --set workload.training.overlap=false
machine: generic-edr
ranks: 32
ranks_per_node: 4
buffer: device
workload:
  training: {size: 100MB, bucket: 25MiB, batch: 32, flops: 8e9}
