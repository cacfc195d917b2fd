extends: dlrm_b200
train: {computation_time: 0.0005625}  # on an MI355
