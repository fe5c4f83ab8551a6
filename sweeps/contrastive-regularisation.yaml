# Question: does fine-tuning with the pre-training loss as a regulariser win back the labels that
#           diverse pre-training costs?
# Command:  tradeoff run contrastive-regularisation
# Data:     cinic10 and imagenet32, which you prepare. `run` fetches svhn, gtsrb-balanced, cifar10
#           and cifar100.
# Cost:     32 EFLOP of pre-training in 12 runs. `tradeoff plan
#           contrastive-regularisation` turns that into hours. Seed 0 shares its encoders with
#           cifar10-ladder.
# Departs:  The settings are those of the authors' later code, on the two ends of figure 1a and 1b,
#           with three seeds. Every test image is scored, labels are drawn three times, and GTSRB is
#           balanced from the copy that you have. cifar100, which is in no mixture, is an added
#           task.
name: contrastive-regularisation
mixtures:
  cinic10: [cinic10]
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
seeds: [0, 1, 2]
probe:
  target: cifar10
  others: [svhn, gtsrb-balanced, cifar100]
  label_fractions: [1%, 5%, 10%, 20%, 100%]
  validation: 0
  evaluations: [linear_paper, linear, knn, tuned]
  decide_by: linear_paper
  metric: accuracy
finetune:
  label_fractions: [1%, 10%]
  contrastive_weight: [0, 0.1]
  epochs: 200
