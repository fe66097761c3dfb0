# @package model
name: qwen/3-8b
path: Qwen/Qwen3-8B
template_args:
  enable_thinking: false
