# @package model
name: qwen/2.5-3b
path: Qwen/Qwen2.5-3B-Instruct
