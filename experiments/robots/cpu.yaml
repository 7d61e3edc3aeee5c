# About a CPU-hour. docs/results.md has the sizing, and how this differs from the papers.
robots: [hopper, halfcheetah, walker2d]
changes: [gravity, kinematic]
logs: [medium]
sources: [actor]
source_rows: 100000
target_rows: 5000
seeds: 1
settings:
  preset: locomotion
  episodes: 10
  steps: 10000
  hidden: [128, 128]
  # Faster than the preset's, which are for ten times the steps.
  learning_rate: 0.001
  target_rate: 0.02
  warm_up: 1
  # As in the rivals' papers.
  memory: 0
