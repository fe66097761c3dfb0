# @package model
name: mistral/7b-v0.1
path: mistralai/Mistral-7B-Instruct-v0.1
