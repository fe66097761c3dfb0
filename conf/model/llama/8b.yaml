# @package model
name: llama/8b
path: meta-llama/Llama-3.1-8B-Instruct
awq_path: hugging-quants/Meta-Llama-3.1-8B-Instruct-AWQ-INT4
