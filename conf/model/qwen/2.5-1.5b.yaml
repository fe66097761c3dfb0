# @package model
name: qwen/2.5-1.5b
path: Qwen/Qwen2.5-1.5B-Instruct
