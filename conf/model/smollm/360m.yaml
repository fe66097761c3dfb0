# @package model
name: smollm/360m
path: HuggingFaceTB/SmolLM2-360M-Instruct
