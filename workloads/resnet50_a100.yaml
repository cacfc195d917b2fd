# ResNet-50: many small images, packed in TFRecord files.
model: {name: resnet50, type: cnn}
framework: tensorflow
workflow: {generate_data: false, train: true}
dataset:
  format: tfrecord
  data_folder: data/resnet50
  record_length_bytes: 114660.07
  record_length_bytes_resize: 150528
  num_samples_per_file: 1251
  num_files_train: 1024
reader: {data_loader: tensorflow, batch_size: 400, read_threads: 8, computation_threads: 8, dont_use_mmap: true}
train: {epochs: 5, computation_time: 0.435}  # on an A100
metric: {au: 0.9}
