# Question: does a large penalty hurt Algorithm 2? (Teng and Huang, figure 3b and Theorem 1.)
# Command:  tradeoff run pretext-penalty
# Cost:     150 trials and about 75 CPU-seconds of work. Nothing is downloaded.
# Expected: no effect at the paper's 30 labels, where f has collapsed anyway. At 400 the error rises
#           from under 0.001 to 0.9. The best linear f loses y at a penalty of 1. See
#           docs/theory.md.
# Departs:  Ten seeds, not five, and 400 labels as well as 30. The paper names no f, optimiser or
#           start, so f is linear and starts at random. The identity start leaks the answer, and is
#           drawn beside its rotated control.
name: pretext-penalty
kind: pretext
data: {d_x: 100, d_z: 80, d_y: 5, pretext_samples: 20000}
model:
  d_f: 5
  penalty: [0.1, 0.3, 0.5, 0.7, 0.9, 1.1, 1.5]
  init: [random, identity]
labels: [30, 400]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
