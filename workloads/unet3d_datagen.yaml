# Only writes the data set.
extends: unet3d_a100
workflow: {generate_data: true, train: false, checkpoint: false}
reader: null
train: null
metric: null
checkpoint: null
