# Only writes the data set.
extends: resnet50_a100
workflow: {generate_data: true, train: false, checkpoint: false}
reader: null
train: null
metric: null
