# @package model
name: large/ministral-8b
path: mistralai/Ministral-8B-Instruct-2410
