# 3D U-Net from a bucket. Give the endpoint and credentials under storage.storage_options.
extends: unet3d_a100
workflow: {generate_data: true, checkpoint: false}
dataset: {data_folder: "s3://s3pytorchconnector", record_length_bytes_stdev: 0}
storage: {storage_type: s3, storage_root: s3pytorchconnector}
