extends: unet3d_a100_s3
train: {epochs: 7, computation_time: 0.323}  # on an H100
