# Question: is the trade-off a trait of contrastive methods, or of other methods too?
# Command:  tradeoff run methods
# Data:     cinic10 and imagenet32, which you prepare. `run` fetches svhn, gtsrb-balanced, cifar10
#           and cifar100.
# Cost:     26 EFLOP of pre-training in 48 runs. `tradeoff plan methods` turns that into
#           hours.
# Departs:  The paper has MoCo and SimSiam only. Each method has its defaults, which are not tuned
#           at this scale, and both mixtures get the 140,000 updates that 800 epochs give CINIC-10.
name: methods
mixtures:
  cinic10: [cinic10]
  plus-imagenet32: [cinic10, svhn, gtsrb-balanced, {dataset: imagenet32, images: 500k}]
pretrain:
  method: [moco_v2, simsiam, simclr, nnclr, byol, barlow_twins, vicreg, rotation]
  backbone: resnet18
  steps: 140k
  batch_size: 512
  image_size: 32
seeds: [0, 1, 2]
probe:
  target: cifar10
  others: [svhn, gtsrb-balanced, cifar100]
  label_fractions: [1%, 5%, 10%, 20%, 100%]
