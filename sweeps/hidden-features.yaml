# Question: what does pre-training on more tasks do to the target's features, and to the labels that
#           it needs? (Shi et al., Propositions 2.1, 2.2, B.2 and B.3.)
# Command:  tradeoff run hidden-features
# Cost:     56 trials and about 70 CPU-seconds of work. Nothing is downloaded.
# Expected: with even weights and variances, alpha = 1 and beta = 1/T, and SGD finds both. More
#           tasks hurt a label on private features and help one on shared features. See
#           docs/theory.md.
# Departs:  Under uneven weights each task has its own beta, since Proposition B.2 does not hold
#           there.
name: hidden-features
kind: hidden_features
model:
  - {task_features: 8, shared_features: 4, tasks: [1, 2, 4]}
  - {task_features: 8, shared_features: 4, tasks: 2, shared_variance: 0.25}
  - {task_features: 8, shared_features: 4, weights: [0.8, 0.2]}
  - {task_features: 16, shared_features: 8, tasks: [1, 2, 8]}
labels: [2, 4, 6, 8, 12, 16, 100]
seeds: [0, 1, 2]
