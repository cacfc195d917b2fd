extends: llama3_8b
model: {name: llama_8b_zero3}
checkpoint: {checkpoint_folder: checkpoints/llama_8b_zero3}
