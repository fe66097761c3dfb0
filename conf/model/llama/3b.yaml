# @package model
name: llama/3b
path: meta-llama/Llama-3.2-3B-Instruct
