# @package model
name: qwen/distil-2.5-3b
path: alibaba-pai/DistilQwen2.5-3B-Instruct
