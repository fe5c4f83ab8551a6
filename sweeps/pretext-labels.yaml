# Question: with how many labels does Algorithm 2 beat Algorithm 1? (Teng and Huang, figure 3a and
#           Theorem 2.)
# Command:  tradeoff run pretext-labels
# Cost:     30 trials and about 70 CPU-seconds of work. Nothing is downloaded.
# Expected: from a random start, never: its error is over 1 up to 140 labels, and under 0.001 at
#           400. Only the identity start wins between 40 and 80. See docs/theory.md.
# Departs:  Ten seeds, not five, and labels beyond 30 to 140. The paper names no f, optimiser or
#           start, so f is linear and starts at random. The identity start leaks the answer, and is
#           drawn beside its rotated control.
name: pretext-labels
kind: pretext
data: {d_x: 100, d_z: 80, d_y: 5, pretext_samples: 20000}
model:
  d_f: 5
  penalty: 0.1
  init: [random, identity]
labels: [10, 30, 40, 50, 60, 70, 80, 90, 100, 120, 140, 200, 300, 400]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
