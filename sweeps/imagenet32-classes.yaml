# Question: at a fixed number of images, do more ImageNet classes cost labels on CIFAR-10? Figure 2
#           of Shi et al.
# Command:  tradeoff run imagenet32-classes
# Data:     imagenet32, which you prepare. `run` fetches cifar10, svhn and cifar100.
# Cost:     13 EFLOP of pre-training in 10 runs. `tradeoff plan
#           imagenet32-classes` turns that into hours.
# Departs:  Classes are a seeded draw, not the first N, which are all alike. 50 and 100 classes do
#           not hold 200,000 images, so, like the authors' code, those mixtures take what there is
#           and get fewer updates: see imagenet32-classes-equal. Every test image is scored and
#           labels are drawn three times. svhn and cifar100, which are in no mixture, are added
#           tasks.
name: imagenet32-classes
mixtures:
  classes-50: [cifar10, {dataset: imagenet32, classes: 50, images: 200k, if_short: all}]
  classes-100: [cifar10, {dataset: imagenet32, classes: 100, images: 200k, if_short: all}]
  classes-200: [cifar10, {dataset: imagenet32, classes: 200, images: 200k}]
  classes-500: [cifar10, {dataset: imagenet32, classes: 500, images: 200k}]
  classes-1000: [cifar10, {dataset: imagenet32, classes: 1000, images: 200k}]
pretrain:
  method:
    # The authors' MoCo has no head and one batch-norm group, and sums both directions.
    - {name: moco_v2, head: none, bn_groups: 1, symmetric: true, reduction: sum, learning_rate: 0.12}
    - {name: simsiam, learning_rate: 0.06}
  backbone: resnet18
  epochs: 800
  batch_size: 512
  image_size: 32
seeds: [0]
probe:
  target: cifar10
  others: [svhn, cifar100]
  label_fractions: [1%, 5%, 10%, 20%, 100%]
  validation: 0
  evaluations: [linear_paper, linear, knn, tuned]
  decide_by: linear_paper
  metric: accuracy
