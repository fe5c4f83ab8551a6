# Question: does every method learn? Each gets a short run, set against the untrained encoder.
# Command:  tradeoff run cpu-methods
# Data:     mnist, which `run` fetches.
# Cost:     about 4 minutes on two CPU cores.
# Limits:   one seed, 500 updates, and settings chosen to suit so short a run.
#           It does not rank the methods. The result is in docs/validation.md.
name: cpu-methods
mixtures:
  mnist: [{dataset: mnist, fraction: 20%}]
pretrain:
  method:
    - {name: moco_v2, head: none, queue_size: 256, learning_rate: 0.02}
    - {name: simsiam, learning_rate: 0.3}
    - {name: simclr, learning_rate: 0.1}
    - {name: nnclr, queue_size: 1024, learning_rate: 0.03}
    - {name: byol, ema: 0.8, learning_rate: 0.075}
    - {name: barlow_twins, embedding_width: 64, redundancy_weight: 0.05, learning_rate: 0.002}
    - {name: vicreg, learning_rate: 0.005}
    - {name: rotation, learning_rate: 0.05}
  backbone: resnet_tiny
  steps: 500
  warmup: 5%
  batch_size: 64
  image_size: 16
seeds: [0]
probe:
  target: mnist
  label_fractions: [0.2%, 10%]
  evaluations: [linear]
