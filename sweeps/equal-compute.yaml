# Question: does the trade-off of figure 1a and 1b survive when every mixture gets the same number
#           of updates?
# Command:  tradeoff run equal-compute
# Data:     cinic10 and imagenet32, which you prepare. `run` fetches svhn, gtsrb-balanced, cifar10
#           and cifar100.
# Cost:     13 EFLOP of pre-training in 24 runs. `tradeoff plan equal-compute` turns
#           that into hours.
# Departs:  Every mixture gets the 140,000 updates that 800 epochs give CINIC-10. There are three
#           seeds, a validation split to choose on, and the default probe, which does not depend on
#           the features' scale.
name: equal-compute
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
  steps: 140k
  batch_size: 512
  image_size: 32
seeds: [0, 1, 2]
probe:
  target: cifar10
  others: [svhn, gtsrb-balanced, cifar100]
  label_fractions: [1%, 5%, 10%, 20%, 100%]
