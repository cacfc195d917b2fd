extends: resnet50_a100
reader: {dont_use_mmap: null}
train: {computation_time: 0.224}  # on an H100
