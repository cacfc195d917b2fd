extends: cosmoflow_a100
model: {type: CNN}
reader: {file_shuffle: null, sample_shuffle: null, shuffle_size: null}
metric: null
train: {computation_time: 0.00936}  # on a V100
