extends: flux_b200
reader: {batch_size: 72}
train: {computation_time: 2.025}  # on an MI355
