# The full protocol of arXiv 2408.12136. It needs GPUs: add --device cuda.
name: Procgen, the paper's protocol
reference: paper_values.yaml
policy: expert
target: {levels: 100-199}
sources:
  0-99: {levels: 0-99}
  25-124: {levels: 25-124}
  50-149: {levels: 50-149}
source_size: 40000
lambdas: [0, 0.2, 0.4, 0.5, 0.6, 0.8, 1]
replicates: 3
settings:
  # Table 5, with the IMPALA encoder, 500 episodes, the source as it is and the last weights.
  preset: paper
  # The paper gives no step count or target-network rule, so these two are ours.
  steps: 20000
  target_rate: 0.005
matrix:
  - envs: [procgen:caveflyer, procgen:climber, procgen:dodgeball, procgen:maze, procgen:miner]
    algos: [cql, iql]
    sources: [0-99, 25-124, 50-149]
    target_sizes: [1000, 2500, 4000]
