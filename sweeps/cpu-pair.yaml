# Question: can two networks side by side, one on the target and one on the other data, have both
#           label efficiency and universality, for the training compute of one?
# Command:  tradeoff run cpu-pair
# Data:     cifar10, fashion-mnist, gtsrb and digits, which `run` fetches; and eurosat, which you
#           prepare. No mixture holds digits.
# Cost:     about fifteen minutes on two CPU cores.
# Expect:   the result is in docs/results.md. `python -m tools.pair_study` adds a wider network and
#           a second target.
name: cpu-pair
mixtures:
  specific:
    - &cifar10 {dataset: cifar10, fraction: 40%, weight: 1}
  diverse:
    - *cifar10
    - {dataset: fashion-mnist, images: 4k, weight: 1}
    - {dataset: gtsrb, images: 4k, weight: 1}
    - {dataset: eurosat, images: 4k, weight: 1}
joined:  # The networks of a `split` share the updates of one.
  pair: {split: diverse, into: [cifar10, [fashion-mnist, gtsrb, eurosat]]}
  one a source: {split: diverse}
  two specific: {split: specific, into: [cifar10, cifar10]}
  two diverse:
    split: diverse
    into: [&all [cifar10, fashion-mnist, gtsrb, eurosat], *all]
  specific and patches: [specific, patches]
pretrain: {recipe: fast, steps: 500, augment: {flip: 0}}
seeds: [0, 1, 2]
probe:
  target: cifar10
  labels_per_class: [5, 45]
  others: [gtsrb, eurosat, digits]
  others_labels_per_class: 5
  label_draws: 5
  validation: 0.05
  evaluations: [tuned]
  baselines: [patches]
