# Question: at a scale that a CPU allows, does more diverse pre-training cost labels on CIFAR-10?
# Command:  tradeoff run cpu-ladder
# Data:     cifar10, mnist, fashion-mnist, gtsrb and digits, which `run` fetches; and imagenet32,
#           which you prepare.
# Cost:     about 20 minutes of one CPU core.
# Departs:  The fast recipe, 24-pixel images, parts of each data set, and equal steps. `digits` is
#           the task that is in no mixture. The result is in docs/results.md.
name: cpu-ladder
mixtures:
  cifar10:
    - &cifar10 {dataset: cifar10, fraction: 40%}
  plus-mnists:
    - *cifar10
    - &mnist {dataset: mnist, fraction: 1/3}
    - &fashion {dataset: fashion-mnist, fraction: 1/3}
  plus-gtsrb: [*cifar10, *mnist, *fashion, &gtsrb {dataset: gtsrb, images: 4k}]
  plus-imagenet32: [*cifar10, *mnist, *fashion, *gtsrb, {dataset: imagenet32, images: 16k}]
pretrain: {recipe: fast, steps: 600, image_size: 24}
seeds: [0, 1, 2]
probe:
  target: cifar10
  others: [gtsrb, digits]
  label_fractions: [0.2%, 1%, 10%]
  evaluations: [tuned, linear]
