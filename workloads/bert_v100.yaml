# BERT: tiny records in large files, and a checkpoint every 250 steps.
model: {name: bert, model_size_bytes: 4034713312}
framework: tensorflow
workflow: {generate_data: false, train: true, checkpoint: true}
dataset:
  format: tfrecord
  data_folder: data/bert
  file_prefix: part
  record_length_bytes: 2500
  num_samples_per_file: 313532
  num_files_train: 500
reader:
  data_loader: tensorflow
  batch_size: 48
  read_threads: 1
  computation_threads: 1
  transfer_size: 262144
  file_shuffle: seed
  sample_shuffle: seed
train: {total_training_steps: 1000, seed_change_epoch: false, computation_time: 0.968}  # on a V100
checkpoint: {checkpoint_folder: checkpoints/bert, steps_between_checkpoints: 250}
