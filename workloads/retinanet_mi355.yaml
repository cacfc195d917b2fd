extends: retinanet_b200
reader: {batch_size: 32}
train: {computation_time: 0.0634}  # on an MI355
