# Question: with few labels of satellite images, is it worth continuing from public weights, and on
#           which data?
# Command:  tradeoff run eurosat-adapt
# Data:     eurosat, which you prepare with `--size 64`. `run` fetches cifar10 and the weights.
# Cost:     22 minutes on two CPU cores with native bf16.
# Expect:   a gain from the satellite images alone. The result is in docs/results.md.
name: eurosat-adapt
mixtures:
  satellite: [eurosat]
  unrelated: [{dataset: cifar10, fraction: 13%}]
pretrain:
  - recipe: adapt
    init: timm/resnet18.a1_in1k
    image_size: 64
    steps: 200
    augment: &no-upright {vertical_flip: 0.5, quarter_turns: true}
  - recipe: fast
    steps: 600
    augment: *no-upright
encoders:
  public-224: {source: timm/resnet18.a1_in1k, image_size: 224}
seeds: [0, 1, 2]
probe:
  target: eurosat
  labels_per_class: [5, 45]
  label_draws: 5
  validation: 0.3
  evaluations: [tuned, linear]
