# A small data set, for trying things out.
model: {name: default}
framework: pytorch
workflow: {generate_data: false, train: true, evaluation: true, profiling: false}
dataset:
  format: npz
  data_folder: data/default
  record_length_bytes: 4096
  num_samples_per_file: 1
  num_files_train: 64
  num_subfolders_train: 2
  num_files_eval: 8
  num_subfolders_eval: 2
reader: {data_loader: pytorch, batch_size: 4, batch_size_eval: 1}
train: {epochs: 10, computation_time: 1.0}
evaluation: {eval_time: 0.5, epochs_between_evals: 1}
profiling: {profiler: iostat}
