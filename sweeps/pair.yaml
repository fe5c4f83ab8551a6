# Question: at the scale of Shi et al., can two networks side by side, one on the relevant data and
#           one on the rest, have both sides of the trade-off for the training compute of one?
# Command:  tradeoff run pair
#           For one wider network with the same FLOPs, run it again with
#           --set pretrain.backbone=resnet50 --set pretrain.steps=60000 --set 'joined={}'
# Data:     cinic10 and imagenet32, which you prepare. `run` fetches svhn, gtsrb-balanced, cifar10
#           and cifar100.
# Cost:     5 EFLOP of pre-training in 33 runs. `tradeoff plan pair` turns that into hours.
# Departs:  The paper has no such study. Every row gets the updates of 800 epochs of CINIC-10.
#           cifar100 is in no mixture. `cpu-pair` is the same study on a CPU.
name: pair
mixtures:
  specific: [cinic10]
  diverse: [cinic10, svhn, gtsrb-balanced, {dataset: imagenet32, images: 500k}]
joined:  # The networks of a `split` share the updates of one.
  pair: {split: diverse, into: [cinic10, [svhn, gtsrb-balanced, imagenet32]]}
  one a source: {split: diverse}
  two specific: {split: specific, into: [cinic10, cinic10]}
  two diverse:
    split: diverse
    into: [&all [cinic10, svhn, gtsrb-balanced, imagenet32], *all]
  specific and patches: [specific, patches]
pretrain:
  method: moco_v2
  backbone: resnet18
  steps: 140000
  batch_size: 512
  image_size: 32
seeds: [0, 1, 2]
probe:
  target: cifar10
  others: [svhn, gtsrb-balanced, cifar100]
  label_fractions: [1%, 10%, 100%]
  evaluations: [tuned, linear]
