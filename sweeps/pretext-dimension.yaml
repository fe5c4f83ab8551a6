# Question: is Algorithm 2 best when f is as wide as y? (Teng and Huang, figure 3c.)
# Command:  tradeoff run pretext-dimension
# Cost:     170 trials and about 80 CPU-seconds of work. Nothing is downloaded.
# Expected: no basin from a random start. At 400 labels the error is (5 - d_f) / 5 below 5, and
#           under 0.001 from there on. See docs/theory.md.
# Departs:  Ten seeds, not five, eight widths, and 400 labels as well as 30. The paper names no f,
#           optimiser or start, so f is linear and starts at random. The identity start leaks the
#           answer, and is drawn beside its rotated control.
name: pretext-dimension
kind: pretext
data: {d_x: 100, d_z: 80, d_y: 5, pretext_samples: 20000}
model:
  d_f: [1, 2, 3, 4, 5, 6, 9, 12]
  penalty: 0.1
  init: [random, identity]
labels: [30, 400]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
