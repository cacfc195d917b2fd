# Megatron-DeepSpeed on a multiple of 32 ranks: token sequences at random places in one file.
model:
  name: megatron_deepspeed
  type: megatron_deepspeed
  model_size_bytes: 30102
  num_layers: 40
  layer_parameters: [52583936, 209715200]
  optimization_groups: [1009254400, 865075200, 793600]
  parallelism: {tensor: 4, pipeline: 8, zero_stage: 1}
framework: pytorch
workflow: {generate_data: false, train: true, checkpoint: true}
dataset:
  format: mmap_indexed_binary
  data_folder: dataset/megatron-deepspeed/
  record_length_bytes: 2048
  num_samples_per_file: 277203535
  num_files_train: 1
reader: {data_loader: pytorch, batch_size: 16, read_threads: 1, file_shuffle: seed, sample_shuffle: seed}
train: {epochs: 3, total_training_steps: 1000, computation_time: 2.44}
checkpoint: {checkpoint_folder: checkpoints/megatron-deepspeed, steps_between_checkpoints: 1000, type: all_ranks}
