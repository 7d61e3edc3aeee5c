# The paper's study at a size that two cores can run.
# The settings were chosen on other levels (procgen_tuning.yaml), which the study does not use.
name: Procgen at CPU scale
reference: paper_values.yaml
policy: expert
target: {levels: 100-199}
sources:
  0-99: {levels: 0-99}
  25-124: {levels: 25-124}
  50-149: {levels: 50-149}
source_size: 40000
lambdas: [0, 0.2, 0.5, 0.8, 1]
replicates: 3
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
  - envs: [procgen:maze]
    algos: [cql, iql]
    sources: [0-99, 25-124, 50-149]
    target_sizes: [1000]
  - envs: [procgen:maze]
    algos: [cql, iql]
    sources: [50-149]
    target_sizes: [2500, 4000]
  - envs: [procgen:caveflyer, procgen:climber, procgen:dodgeball, procgen:miner]
    algos: [cql, iql]
    sources: [0-99]
    target_sizes: [1000]
