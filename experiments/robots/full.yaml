# The protocol of OTDF's paper (Lyu et al., 2025), for a GPU. It has not been run.
robots: [hopper, halfcheetah, walker2d]
changes: [gravity, kinematic]
logs: [medium, medium_expert, expert]
sources: [medium, medium_replay, medium_expert]
# No fewer than the largest of D4RL's files has, so that none is cut.
source_rows: 2000000
target_rows: 5000
seeds: 5
settings:
  preset: locomotion
  episodes: 10
  memory: 0
  steps: 1000000
  device: cuda
  # The papers score the last weights.
  average_last: 0
  # OTDF's IQL takes rewards as they are.
  scale_rewards: false
