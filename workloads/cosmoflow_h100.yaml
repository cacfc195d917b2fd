extends: cosmoflow_a100
train: {computation_time: 0.0035}  # on an H100
