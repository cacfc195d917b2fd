extends: unet3d_a100
reader: {batch_size: 4}
metric: null
train: {computation_time: 1.3604}  # on a V100
