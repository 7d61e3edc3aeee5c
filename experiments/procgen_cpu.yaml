# The paper's design, at a size that two cores can run.
# The settings were chosen on levels 1000 to 1199 of Maze, Miner and Dodgeball.
name: Procgen at CPU scale
reference: paper_values.yaml
policy: expert
target: {levels: 100-199}
sources:
  0-99: {levels: 0-99}
  25-124: {levels: 25-124}
  50-149: {levels: 50-149}
source_size: 40000
lambdas: [0, 0.2, 0.4, 0.5, 0.6, 0.8, 1]
replicates: 2
settings:
  encoder: learned
  steps: 1000
  batch_size: 128
  learning_rate: 0.003
  average_last: 0.3
  gamma: 0.9
  episodes: 50
  # These three are the paper's.
  cql_alpha: 4
  inverse_temperature: 0.1
  scale_rewards: false
matrix:
  - envs: [procgen:caveflyer, procgen:climber, procgen:dodgeball, procgen:maze, procgen:miner]
    algos: [cql, iql]
    sources: [0-99, 25-124, 50-149]
    target_sizes: [1000]
  - envs: [procgen:caveflyer, procgen:climber, procgen:dodgeball, procgen:maze, procgen:miner]
    algos: [cql, iql]
    sources: [50-149]
    target_sizes: [2500, 4000]
