# DLRM as DLIO has it: a sample stands for a whole batch. See dlrm_b200 for MLPerf Storage 3's.
model: {name: dlrm}
framework: pytorch
workflow: {generate_data: false, train: true}
dataset:
  format: indexed_binary
  data_folder: data/dlrm
  record_length_bytes: 671088640
  num_samples_per_file: 1024
  num_files_train: 1
  num_files_eval: 1
reader: {data_loader: pytorch, batch_size: 1, sample_shuffle: random}
train: {epochs: 1, computation_time: 0.064296}
