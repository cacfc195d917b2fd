extends: llama3_405b
