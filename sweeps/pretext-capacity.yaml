# Question: does a larger f need more labels? (Teng and Huang, Theorem 4.)
# Command:  tradeoff run pretext-capacity
# Cost:     20 trials and about 60 CPU-seconds of work. Nothing is downloaded.
# Expected: yes. At 400 labels a linear f scores under 0.001 and one with 64 tanh units about 1; by
#           3,000 both work. See docs/theory.md.
# Departs:  The paper has no such experiment. The networks see 1,024 pretext samples a step.
name: pretext-capacity
kind: pretext
data: {d_x: 100, d_z: 80, d_y: 5, pretext_samples: 20000}
model:
  d_f: 5
  penalty: 0.1
  hidden: [0, 8, 64]
  steps: 300
labels: [200, 400, 1000, 3000]
seeds: [0, 1, 2, 3, 4]
