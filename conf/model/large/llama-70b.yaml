# @package model
name: large/llama-70b
path: meta-llama/Llama-3.1-70B-Instruct
