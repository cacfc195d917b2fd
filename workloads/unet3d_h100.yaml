extends: unet3d_a100
train: {computation_time: 0.323}  # on an H100
