extends: llama3_70b
model:
  parallelism: {pipeline: 4, zero_stage: 1}
