# The levels on which the learned encoder and the calibration for images were designed.
name: Procgen on the tuning levels
policy: expert
target: {levels: 1100-1199}
sources:
  1000-1099: {levels: 1000-1099}
  1050-1149: {levels: 1050-1149}
source_size: 40000
lambdas: [0, 0.2, 0.5, 0.8, 1]
replicates: 2
settings:
  encoder: learned
  hidden: [64, 64]
  steps: 2000
  batch_size: 64
  average_last: 0.3
  gamma: 0.9
  cql_alpha: 4
  inverse_temperature: 2
  # One episode on each level gives the exact mean of a greedy policy.
  episodes: 100
matrix:
  - envs: [procgen:maze, procgen:caveflyer, procgen:climber, procgen:dodgeball, procgen:miner]
    algos: [cql]
    sources: [1000-1099, 1050-1149]
    target_sizes: [1000]
