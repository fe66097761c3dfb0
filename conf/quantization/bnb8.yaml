name: bnb8
