# MLPerf Storage runs it on 64 ranks.
extends: llama3_8b
model:
  name: llama_70b
  num_layers: 80
  transformer: {hidden_size: 8192, ffn_hidden_size: 28672, num_attention_heads: 128}
  parallelism: {tensor: 8}
checkpoint: {checkpoint_folder: checkpoints/llama_70b}
