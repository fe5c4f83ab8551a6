# Question: at a scale that a CPU allows, and a fixed number of images, do more ImageNet classes
#           cost labels on CIFAR-10, and do they buy accuracy on other tasks?
# Command:  tradeoff run cpu-classes
# Data:     cifar10, gtsrb and digits, which `run` fetches; imagenet32 and eurosat, which you prepare.
# Cost:     about a quarter of an hour on two CPU cores.
# Departs:  As cpu-ladder does. ImageNet32 has the paper's four fifths of the samples, but only 750
#           images where imagenet32-classes has 200,000. The result is in docs/results.md.
name: cpu-classes
mixtures:
  classes-10:
    - &cifar10 {dataset: cifar10, fraction: 40%, weight: 1}
    - &imagenet {dataset: imagenet32, classes: 10, images: 750, weight: 4}
  classes-50: [*cifar10, {<<: *imagenet, classes: 50}]
  classes-200: [*cifar10, {<<: *imagenet, classes: 200}]
pretrain: {recipe: fast, steps: 500, augment: {flip: 0}}
seeds: [0, 1, 2]
probe:
  target: cifar10
  labels_per_class: [5, 45]
  others: [gtsrb, eurosat, digits]
  others_labels_per_class: 5
  label_draws: 5
  evaluations: [tuned, linear]
