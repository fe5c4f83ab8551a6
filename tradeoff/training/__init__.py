"""One loop for every method, its state and its monitors."""
