# The "real" Hopper has half the simulator's gravity.
env: Hopper-v5
env_args:
  model.opt.gravity: [0, 0, -4.905]
algo: iql
steps: 10000
inverse_temperature: 3
expectile: 0.7
tuner: grid
seeds: 3
compare_seeds: 3
episodes: 10
history: none
