# Question: does this machine's tuned path reach MoCo's published accuracy on CIFAR-10?
# Command:  tradeoff run moco-check
# Data:     cifar10, which `run` fetches.
# Cost:     one run of 0.09 EFLOP, which needs a GPU.
# Expected: kNN accuracy near 85.3%, which MoCo's CIFAR demo reports. lightly reports 84.7%.
# Departs:  The head is MoCo v2's MLP, and kNN is on the backbone's features.
name: moco-check
mixtures:
  cifar10: [cifar10]
pretrain:
  method: {name: moco_v2, symmetric: true}
  epochs: 200
probe:
  target: cifar10
  label_fractions: [100%]
  validation: 0
  evaluations: [knn]
