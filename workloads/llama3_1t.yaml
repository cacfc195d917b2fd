# MLPerf Storage runs it on 1024 ranks.
extends: llama3_8b
model:
  name: llama_1t
  num_layers: 128
  transformer: {hidden_size: 25872, ffn_hidden_size: 98304, num_attention_heads: 192, num_kv_heads: 32}
  parallelism: {tensor: 8, pipeline: 64, zero_stage: 1}
checkpoint: {checkpoint_folder: checkpoints/llama_1t}
