# Question: does adding ever more diverse data to EMNIST cost labels on MNIST? Figure 1c and 1d of
#           Shi et al.
# Command:  tradeoff run mnist-ladder
# Data:     imagenet32, which you prepare. `run` fetches emnist-digits, emnist-letters,
#           fashion-mnist, gtsrb-balanced, mnist and cifar100.
# Cost:     22 EFLOP of pre-training in 8 runs. `tradeoff plan mnist-ladder` turns that
#           into hours.
# Departs:  Every test image is scored, labels are drawn three times, and GTSRB is balanced from the
#           copy that you have. cifar100, which is in no mixture, is an added task. EMNIST is turned
#           upright like MNIST; the authors leave it transposed.
name: mnist-ladder
mixtures:
  emnist: [emnist-digits, emnist-letters]
  plus-fashion: [emnist-digits, emnist-letters, fashion-mnist]
  plus-gtsrb: [emnist-digits, emnist-letters, fashion-mnist, gtsrb-balanced]
  plus-imagenet32:
    [emnist-digits, emnist-letters, fashion-mnist, gtsrb-balanced, {dataset: imagenet32, images: 500k}]
pretrain:
  method:
    # The authors' MoCo has no head and one batch-norm group, and sums both directions.
    - {name: moco_v2, head: none, bn_groups: 1, symmetric: true, reduction: sum, learning_rate: 0.12}
    - {name: simsiam, learning_rate: 0.06}
  backbone: resnet18
  epochs: 800
  batch_size: 512
  image_size: 28
seeds: [0]
probe:
  target: mnist
  others: [fashion-mnist, gtsrb-balanced, cifar100]
  label_fractions: [1%, 5%, 10%, 20%, 100%]
  validation: 0
  evaluations: [linear_paper, linear, knn, tuned]
  decide_by: linear_paper
  metric: accuracy
