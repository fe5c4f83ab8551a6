# Question: with only 300 images of the target, do unrelated sources first cost accuracy, and does
#           ImageNet32 then win it back, as in the paper's figures 3 and 4?
# Command:  tradeoff run cpu-u-curve
# Data:     cifar10, fashion-mnist, gtsrb and digits, which `run` fetches; and imagenet32, which
#           you prepare.
# Cost:     about five minutes on two CPU cores.
# Departs:  The fast recipe, equal steps, and other unrelated sources. As in the paper, each source
#           counts by its size. The result is in docs/results.md.
name: cpu-u-curve
mixtures:
  cifar10: [&cifar10 {dataset: cifar10, images: 300}]
  plus-gtsrb: [*cifar10, &gtsrb {dataset: gtsrb, images: 1k}]
  plus-fashion: [*cifar10, *gtsrb, &fashion {dataset: fashion-mnist, images: 4k}]
  plus-imagenet32: [*cifar10, *gtsrb, *fashion, {dataset: imagenet32, images: 15k}]
pretrain: {recipe: fast, steps: 500, augment: {flip: 0}}
seeds: [0, 1, 2]
probe:
  target: cifar10
  labels_per_class: [5, 45]
  others: [gtsrb, digits]
  others_labels_per_class: 5
  label_draws: 5
  validation: 0.05
  evaluations: [tuned]
  baselines: [patches]
