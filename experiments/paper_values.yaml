# Figures from Tables 1 to 4 of arXiv 2408.12136: the mean and standard deviation of the return
# over the seven λ, and the best λ. Keys are environment, algorithm, source levels and target size.
label: the paper
values:
  procgen:caveflyer:
    cql:
      0-99:
        1000: {mean: 1.23, std: 0.23, best_lambda: 0.4}
      25-124:
        1000: {mean: 1.28, std: 0.26, best_lambda: 0.4}
      50-149:
        1000: {mean: 1.37, std: 0.34, best_lambda: 0.5}
        2500: {mean: 1.52, std: 0.26, best_lambda: 0.5}
        4000: {mean: 1.57, std: 0.19, best_lambda: 0.2}
    iql:
      0-99:
        1000: {mean: 2.29, std: 0.13, best_lambda: 0.4}
      25-124:
        1000: {mean: 2.30, std: 0.13, best_lambda: 0.4}
      50-149:
        1000: {mean: 2.56, std: 0.13, best_lambda: 0.5}
        2500: {mean: 2.82, std: 0.30, best_lambda: 0.5}
        4000: {mean: 2.90, std: 0.32, best_lambda: 0.2}
  procgen:climber:
    cql:
      0-99:
        1000: {mean: 0.57, std: 0.10, best_lambda: 0.6}
      25-124:
        1000: {mean: 0.73, std: 0.16, best_lambda: 0.8}
      50-149:
        1000: {mean: 0.85, std: 0.21, best_lambda: 1.0}
        2500: {mean: 0.89, std: 0.29, best_lambda: 0.8}
        4000: {mean: 0.95, std: 0.26, best_lambda: 0.4}
    iql:
      0-99:
        1000: {mean: 1.74, std: 0.36, best_lambda: 0.6}
      25-124:
        1000: {mean: 2.14, std: 0.63, best_lambda: 0.6}
      50-149:
        1000: {mean: 2.20, std: 0.60, best_lambda: 1.0}
        2500: {mean: 1.98, std: 0.65, best_lambda: 0.8}
        4000: {mean: 2.22, std: 0.63, best_lambda: 0.8}
  procgen:dodgeball:
    cql:
      0-99:
        1000: {mean: 0.67, std: 0.17, best_lambda: 0.5}
      25-124:
        1000: {mean: 0.87, std: 0.21, best_lambda: 0.6}
      50-149:
        1000: {mean: 1.29, std: 0.42, best_lambda: 0.8}
        2500: {mean: 1.34, std: 0.30, best_lambda: 0.6}
        4000: {mean: 1.42, std: 0.18, best_lambda: 0.5}
    iql:
      0-99:
        1000: {mean: 0.83, std: 0.20, best_lambda: 0.5}
      25-124:
        1000: {mean: 0.97, std: 0.15, best_lambda: 0.6}
      50-149:
        1000: {mean: 1.39, std: 0.47, best_lambda: 0.8}
        2500: {mean: 1.40, std: 0.29, best_lambda: 0.6}
        4000: {mean: 1.57, std: 0.29, best_lambda: 0.5}
  procgen:maze:
    cql:
      0-99:
        1000: {mean: 3.52, std: 0.41, best_lambda: 0.4}
      25-124:
        1000: {mean: 3.97, std: 0.42, best_lambda: 0.6}
      50-149:
        1000: {mean: 4.35, std: 0.52, best_lambda: 0.8}
        2500: {mean: 4.75, std: 0.59, best_lambda: 0.4}
        4000: {mean: 5.21, std: 0.69, best_lambda: 0.2}
    iql:
      0-99:
        1000: {mean: 5.91, std: 1.02, best_lambda: 0.4}
      25-124:
        1000: {mean: 6.47, std: 1.29, best_lambda: 0.6}
      50-149:
        1000: {mean: 7.33, std: 1.37, best_lambda: 0.8}
        2500: {mean: 7.73, std: 1.30, best_lambda: 0.4}
        4000: {mean: 8.23, std: 1.22, best_lambda: 0.2}
  procgen:miner:
    cql:
      0-99:
        1000: {mean: 1.27, std: 0.48, best_lambda: 0.4}
      25-124:
        1000: {mean: 2.05, std: 0.55, best_lambda: 0.6}
      50-149:
        1000: {mean: 3.12, std: 0.80, best_lambda: 0.8}
        2500: {mean: 3.28, std: 0.59, best_lambda: 0.8}
        4000: {mean: 3.33, std: 0.75, best_lambda: 0.6}
    iql:
      0-99:
        1000: {mean: 3.58, std: 1.51, best_lambda: 0.2}
      25-124:
        1000: {mean: 5.31, std: 2.01, best_lambda: 0.6}
      50-149:
        1000: {mean: 7.24, std: 2.81, best_lambda: 0.8}
        2500: {mean: 8.10, std: 2.53, best_lambda: 0.6}
        4000: {mean: 8.18, std: 2.20, best_lambda: 0.6}
