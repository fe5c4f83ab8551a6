# Question: on Fashion-MNIST, what does pre-training on it, on digits, or on both do for a few labels?
# Command:  tradeoff run quickstart
# Data:     Fashion-MNIST (Debian's copy, or downloaded) and scikit-learn's digits.
# Cost:     about three minutes on two CPU cores.
# Limits:   one seed and 400 updates. That shows learning, but is too little to rank the mixtures.
name: quickstart
mixtures:
  fashion: [{dataset: fashion-mnist, images: 10k}]
  fashion+digits: [{dataset: fashion-mnist, images: 10k}, digits]
  digits: [digits]
pretrain:
  method: {name: moco_v2, queue_size: 1024, temperature: 0.2}
  backbone: resnet_tiny
  steps: 400
  batch_size: 64
  learning_rate: 0.06
seeds: [0]
probe:
  target: fashion-mnist
  others: [digits]
  label_fractions: [0.2%, 1%, 10%]
