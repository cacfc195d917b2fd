extends: llama3_70b
