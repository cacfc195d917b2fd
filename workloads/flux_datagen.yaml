# Only writes the data set.
extends: flux_b200
workflow: {generate_data: true, train: false, checkpoint: false}
reader: null
train: null
metric: null
