# @package model
name: qwen/2.5-7b
path: Qwen/Qwen2.5-7B-Instruct
awq_path: Qwen/Qwen2.5-7B-Instruct-AWQ
