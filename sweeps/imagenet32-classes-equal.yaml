# Question: does figure 2 survive when every class count has the same number of distinct images?
# Command:  tradeoff run imagenet32-classes-equal
# Data:     imagenet32, which you prepare. `run` fetches cifar10, svhn and cifar100.
# Cost:     19 EFLOP of pre-training in 30 runs. `tradeoff plan
#           imagenet32-classes-equal` turns that into hours.
# Departs:  Each mixture has 50,000 ImageNet32 images, which 50 classes can supply. There are three
#           seeds, each with its own classes, a validation split to choose on, and the default
#           probe.
name: imagenet32-classes-equal
mixtures:
  classes-50: [cifar10, {dataset: imagenet32, classes: 50, images: 50k}]
  classes-100: [cifar10, {dataset: imagenet32, classes: 100, images: 50k}]
  classes-200: [cifar10, {dataset: imagenet32, classes: 200, images: 50k}]
  classes-500: [cifar10, {dataset: imagenet32, classes: 500, images: 50k}]
  classes-1000: [cifar10, {dataset: imagenet32, classes: 1000, images: 50k}]
pretrain:
  method:
    # The authors' MoCo has no head and one batch-norm group, and sums both directions.
    - {name: moco_v2, head: none, bn_groups: 1, symmetric: true, reduction: sum, learning_rate: 0.12}
    - {name: simsiam, learning_rate: 0.06}
  backbone: resnet18
  epochs: 800
  batch_size: 512
  image_size: 32
seeds: [0, 1, 2]
probe:
  target: cifar10
  others: [svhn, cifar100]
  label_fractions: [1%, 5%, 10%, 20%, 100%]
