# One typed prompt: 'dataset.text="Why is the sky blue?"'. `analyze.py show` prints the responses.
text: null
grader: none
max_new_tokens: 256
