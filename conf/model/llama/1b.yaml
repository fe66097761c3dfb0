# @package model
name: llama/1b
path: meta-llama/Llama-3.2-1B-Instruct
