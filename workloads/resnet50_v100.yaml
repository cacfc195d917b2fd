extends: resnet50_a100
reader: {batch_size: 64, batch_size_eval: 128}
metric: null
train: {computation_time: 0.195}  # on a V100
