# MLPerf Storage runs it on 512 ranks.
extends: llama3_8b
model:
  name: llama_405b
  num_layers: 126
  transformer: {hidden_size: 16384, ffn_hidden_size: 53248, num_attention_heads: 128}
  parallelism: {tensor: 8, pipeline: 32, zero_stage: 1}
checkpoint: {checkpoint_folder: checkpoints/llama_405b}
