extends: resnet50_h100
reader: {batch_size: 64}
metric: null
train: {epochs: null, computation_time: 0.098}
