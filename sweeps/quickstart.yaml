# Question: to classify clothes from a few labels, is pre-training worth it, and what do digits in
#           the mixture cost there and gain elsewhere?
# Command:  tradeoff run quickstart
# Data:     Fashion-MNIST (Debian's copy, or downloaded) and scikit-learn's digits.
# Cost:     about five minutes on two CPU cores.
name: quickstart
mixtures:
  fashion: [&fashion {dataset: fashion-mnist, fraction: 10%}]
  fashion+digits: [{<<: *fashion, weight: 1}, {dataset: digits, weight: 3}]
pretrain:
  recipe: fast
  backbone: {name: convnet, width: 0.5}
  steps: 400
  batch_size: 64
  image_size: 28
  augment: {flip: 0}
seeds: [0, 1, 2]
probe:
  target: fashion-mnist
  labels_per_class: [2, 10, 50]
  others: [digits]
  others_labels_per_class: 2
  label_draws: 10
  validation: 0.05
  evaluations: [tuned]
runtime: {features_gb: 3}
