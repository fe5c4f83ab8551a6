# Question: to read handwritten digits from two or three labels each, is pre-training worth it? What
#           do clothes in the mixture cost there and gain elsewhere, and can two networks have both?
# Command:  tradeoff run quickstart
# Data:     scikit-learn's digits, and Fashion-MNIST (Debian's copy, or downloaded).
# Cost:     about two minutes on two CPU cores.
# Expect:   both halves of the trade-off, and `pair` with both. The result is in docs/results.md,
#           which also shows that self-training closes the gap to `patches`.
name: quickstart
mixtures:  # What to pre-train on, without labels.
  digits: [digits]
  digits+clothes: [digits, &clothes {dataset: fashion-mnist, fraction: 10%}]
  clothes: [*clothes]
joined:  # Two of those networks, read side by side.
  pair: [digits, clothes]
pretrain:
  recipe: fast
  method: {name: simclr, temperature: 0.5}  # Coarser clusters, which suit so few labels.
  backbone: {name: convnet, width: 0.5}
  steps: 300
  image_size: 28
  augment: {flip: 0, crop_area: [0.15, 1], crop_aspect: [0.5, 2]}
seeds: [0, 1, 2]
probe:
  target: digits
  labels_per_class: [2, 3]
  others: [fashion-mnist]
  others_labels_per_class: 2
  label_draws: 10
  validation: 0.2
  evaluations: [tuned]
