# Question: does the trade-off also appear when the first mixture is the target's own images? Figure
#           5 of Shi et al.
# Command:  tradeoff run cifar10-in-domain
# Data:     imagenet32, which you prepare. `run` fetches cifar10, svhn, gtsrb-balanced and cifar100.
# Cost:     14 EFLOP of pre-training in 8 runs. `tradeoff plan cifar10-in-domain`
#           turns that into hours.
# Departs:  Every test image is scored, labels are drawn three times, and GTSRB is balanced from the
#           copy that you have. cifar100, which is in no mixture, is an added task.
name: cifar10-in-domain
mixtures:
  cifar10: [cifar10]
  plus-svhn: [cifar10, svhn]
  plus-gtsrb: [cifar10, svhn, gtsrb-balanced]
  plus-imagenet32: [cifar10, svhn, gtsrb-balanced, {dataset: imagenet32, images: 500k}]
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
  others: [svhn, gtsrb-balanced, cifar100]
  label_fractions: [1%, 5%, 10%, 20%, 100%]
  validation: 0
  evaluations: [linear_paper, linear, knn, tuned]
  decide_by: linear_paper
  metric: accuracy
