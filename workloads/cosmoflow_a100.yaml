# CosmoFlow: half a million files of one sample, and very short steps.
model: {name: cosmoflow}
framework: tensorflow
workflow: {generate_data: false, train: true}
dataset:
  format: tfrecord
  data_folder: data/cosmoflow
  record_length_bytes: 2828486
  record_length_bytes_stdev: 71311
  num_samples_per_file: 1
  num_files_train: 524288
reader: {data_loader: tensorflow, batch_size: 1, read_threads: 4, file_shuffle: seed, sample_shuffle: seed, shuffle_size: 2}
train: {epochs: 5, computation_time: 0.00551}  # on an A100
metric: {au: 0.7}
