"""Hold-outs, groups and copies: what keeps test images apart from training images."""
