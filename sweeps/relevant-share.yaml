# Question: with less of the relevant data, does diverse data begin to help? Figures 3 and 4 of Shi
#           et al., with all, half and a fifth of CINIC-10.
# Command:  tradeoff run relevant-share
# Data:     cinic10 and imagenet32, which you prepare. `run` fetches svhn, gtsrb-balanced, cifar10
#           and cifar100.
# Cost:     42 EFLOP of pre-training in 24 runs. `tradeoff plan relevant-share` turns
#           that into hours. The first four mixtures are those of cifar10-ladder, and one store
#           trains them once.
# Departs:  Every test image is scored, labels are drawn three times, and GTSRB is balanced from the
#           copy that you have. cifar100, which is in no mixture, is an added task.
name: relevant-share
mixtures:
  cinic10: [cinic10]
  plus-svhn: [cinic10, svhn]
  plus-gtsrb: [cinic10, svhn, gtsrb-balanced]
  plus-imagenet32: [cinic10, svhn, gtsrb-balanced, &imagenet {dataset: imagenet32, images: 500k}]
  half-cinic10: [&half {dataset: cinic10, fraction: 50%}]
  half-plus-svhn: [*half, svhn]
  half-plus-gtsrb: [*half, svhn, gtsrb-balanced]
  half-plus-imagenet32: [*half, svhn, gtsrb-balanced, *imagenet]
  fifth-cinic10: [&fifth {dataset: cinic10, fraction: 20%}]
  fifth-plus-svhn: [*fifth, svhn]
  fifth-plus-gtsrb: [*fifth, svhn, gtsrb-balanced]
  fifth-plus-imagenet32: [*fifth, svhn, gtsrb-balanced, *imagenet]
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
