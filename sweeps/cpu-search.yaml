# Question: with only 200 images of the target, which of five sources should pre-training draw on?
# Command:  tradeoff run cpu-search
# Data:     cifar10, mnist, fashion-mnist and random-pixels, which `run` fetches or makes; and
#           imagenet32, which you prepare.
# Cost:     about five minutes on two CPU cores.
# Expect:   the target and imagenet32 share the weight, and the noise gets none. The result is in
#           docs/search.md.
name: cpu-search
search:
  sources:
    - {dataset: cifar10, images: 200, subset_seed: 0}
    - {dataset: imagenet32, images: 2000, subset_seed: 0}
    - {dataset: mnist, images: 2000, subset_seed: 0}
    - {dataset: fashion-mnist, images: 2000, subset_seed: 0}
    - {dataset: random-pixels, images: 2000, subset_seed: 0}
pretrain:
  recipe: fast
  steps: 300
  image_size: 16
  view_size: 12
seeds: [0, 1, 2]
probe:
  target: cifar10
  labels_per_class: 20
  label_draws: 5
  validation: 0.05
  evaluations: [linear]
