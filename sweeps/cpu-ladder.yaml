# Question: at a scale that a CPU allows, does more diverse pre-training cost labels on CIFAR-10?
# Command:  tradeoff run cpu-ladder
# Data:     cifar10, mnist, fashion-mnist, gtsrb and digits, which `run` fetches; and imagenet32,
#           which you prepare.
# Cost:     about an hour on two CPU cores.
# Departs:  A tiny network, 24-pixel images, parts of each data set, and equal steps. `digits` is
#           the task that is in no mixture. The result is in docs/results.md.
name: cpu-ladder
mixtures:
  cifar10:
    - &cifar10 {dataset: cifar10, images: 20k}
  plus-mnists:
    - *cifar10
    - &mnist {dataset: mnist, images: 20k}
    - &fashion {dataset: fashion-mnist, images: 20k}
  plus-gtsrb: [*cifar10, *mnist, *fashion, &gtsrb {dataset: gtsrb, images: 4k}]
  plus-imagenet32: [*cifar10, *mnist, *fashion, *gtsrb, {dataset: imagenet32, images: 16k}]
pretrain:
  method:
    - {name: moco_v2, queue_size: 1024, learning_rate: 0.02}
    - {name: simsiam, learning_rate: 0.06}
  backbone: resnet_tiny
  steps: 2000
  warmup: 0.05
  batch_size: 64
  image_size: 24
seeds: [0, 1, 2]
probe:
  target: cifar10
  others: [mnist, gtsrb, digits]
  label_fractions: [0.2%, 1%, 10%, 100%]
  evaluations: [linear]
