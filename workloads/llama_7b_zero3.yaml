extends: llama_7b
model:
  name: llama_7b_zero3
  parallelism: {zero_stage: 3}
checkpoint: {checkpoint_folder: checkpoints/llama_7b_zero3}
