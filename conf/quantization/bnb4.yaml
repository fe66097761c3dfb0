name: bnb4
