# Question: does adding ever more diverse data to CINIC-10 cost labels on CIFAR-10? Figure 1a and 1b
#           of Shi et al.
# Command:  tradeoff run cifar10-ladder
# Data:     cinic10 and imagenet32, which you prepare. `run` fetches svhn, gtsrb-balanced, cifar10
#           and cifar100.
# Cost:     16 EFLOP of pre-training in 8 runs. `tradeoff plan cifar10-ladder` turns
#           that into hours.
# Departs:  Every test image is scored, labels are drawn three times, and GTSRB is balanced from the
#           copy that you have. cifar100, which is in no mixture, is an added task. As in the paper,
#           equal epochs give larger mixtures more updates: see equal-compute.
name: cifar10-ladder
mixtures:
  cinic10: [cinic10]
  plus-svhn: [cinic10, svhn]
  plus-gtsrb: [cinic10, svhn, gtsrb-balanced]
  plus-imagenet32: [cinic10, svhn, gtsrb-balanced, {dataset: imagenet32, images: 500k}]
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
