# Question: at a scale that a CPU allows, does more diverse pre-training cost labels on CIFAR-10,
#           and does it buy accuracy on other tasks?
# Command:  tradeoff run cpu-ladder
# Data:     cifar10, gtsrb and digits, which `run` fetches; and eurosat, which you prepare.
# Cost:     about ten minutes on two CPU cores.
# Departs:  The fast recipe, equal steps, equal shares of the sources, and few labels on every task.
#           The result is in docs/results.md.
name: cpu-ladder
mixtures:
  cifar10:
    - &cifar10 {dataset: cifar10, fraction: 40%, weight: 1}
  plus-gtsrb: [*cifar10, &gtsrb {dataset: gtsrb, images: 4k, weight: 1}]
  plus-eurosat-digits:
    [*cifar10, *gtsrb, {dataset: eurosat, images: 4k, weight: 1}, {dataset: digits, weight: 1}]
pretrain: {recipe: fast, steps: 500, augment: {flip: 0}}
seeds: [0, 1, 2]
probe:
  target: cifar10
  labels_per_class: [5, 45]
  others: [gtsrb, eurosat, digits]
  others_labels_per_class: 5
  label_draws: 5
  evaluations: [tuned, linear]
