# @package model
name: smollm/135m
path: HuggingFaceTB/SmolLM2-135M-Instruct
