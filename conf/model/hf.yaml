# @package model
# Any model: model=hf model.path=<hub name or folder>
name: null
path: ???
