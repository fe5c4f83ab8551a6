# Question: with few labels of satellite images, is it worth continuing from public weights?
# Command:  tradeoff run eurosat-adapt
# Data:     eurosat, which you prepare with `--size 64`. `run` fetches the weights.
# Cost:     about 25 minutes of one CPU core with native bf16.
# Expect:   a gain, and most from DINOv2. The result is in docs/results.md.
name: eurosat-adapt
mixtures:
  satellite: [eurosat]
pretrain:
  - recipe: adapt
    init: facebook/dinov2-small
    keep_blocks: 9
    train_blocks: 2
    image_size: 112
    view_size: 70
    learning_rate: 3e-4
    steps: 120
  - recipe: adapt
    init: timm/resnet18.a1_in1k
    keep_blocks: 3
    train_blocks: 1
    image_size: 128
    view_size: 64
    steps: 150
encoders:
  dinov2-224: facebook/dinov2-small
seeds: [0, 1]
probe:
  target: eurosat
  labels_per_class: [5, 45]
  label_draws: 5
  validation: 0.3
  evaluations: [tuned]
