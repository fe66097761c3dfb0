name: greedy
