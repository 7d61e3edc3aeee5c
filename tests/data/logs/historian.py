"""A heated room, as a historian exports it."""

import numpy as np
import pandas as pd


def zone(rows=288, every="15min", seed=0):
    rng, times = np.random.default_rng(seed), pd.date_range("2024-03-04", periods=rows, freq=every)
    hour = np.asarray(times.hour + times.minute / 60)
    columns = {
        "Timestamp": times.strftime("%Y-%m-%d %H:%M:%S"),
        "T_zone (°C)": 20 + rng.normal(0, 0.05, rows).cumsum(),
        "T_out (°C)": 5 - 4 * np.cos(hour * np.pi / 12),
        "Setpoint (°C)": np.where((hour >= 7) & (hour < 19), 21.0, 17.0),
        "Hour": hour,
        "Valve (%)": rng.uniform(30, 60, rows),
    }
    return pd.DataFrame(columns).round(3)
