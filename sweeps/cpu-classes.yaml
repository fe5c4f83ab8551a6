# Question: at a scale that a CPU allows, and a fixed number of images, do more ImageNet classes
#           cost labels on CIFAR-10?
# Command:  tradeoff run cpu-classes
# Data:     imagenet32, which you prepare. `run` fetches cifar10, gtsrb and digits.
# Cost:     about 15 minutes of one CPU core.
# Departs:  The fast recipe, 24-pixel images, and 7,800 images a mixture where imagenet32-classes
#           has 250,000. The result is in docs/results.md.
name: cpu-classes
mixtures:
  classes-50:
    - &cifar10 {dataset: cifar10, fraction: 8%}
    - {dataset: imagenet32, classes: 50, images: 3800}
  classes-100: [*cifar10, {dataset: imagenet32, classes: 100, images: 3800}]
  classes-200: [*cifar10, {dataset: imagenet32, classes: 200, images: 3800}]
pretrain: {recipe: fast, steps: 600, image_size: 24}
seeds: [0, 1, 2]
probe:
  target: cifar10
  others: [gtsrb, digits]
  label_fractions: [0.2%, 1%, 10%]
  evaluations: [tuned, linear]
