# @package model
name: mistral/7b-v0.2
path: mistralai/Mistral-7B-Instruct-v0.2
