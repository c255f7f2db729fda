"""Make plants.dta, an invented panel: uv run examples/plants.py"""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(1)
plant, year = np.divmod(np.arange(60 * 8), 8)
quality, boom = rng.normal(size=60)[plant], 0.04 * year
lottery = 5 + 2 * rng.normal(size=60)[plant]  # when a grant for training is first offered
since = year - np.ceil(lottery - 2 * quality)
trained = since >= 0
workers = np.exp(4 + 0.3 * quality + boom + 0.25 * rng.normal(size=len(plant))).round()
shocks = 0.04 * rng.normal(size=(60, 8)).cumsum(axis=1).ravel()
output = workers**0.7 * np.exp(0.08 * trained + 0.3 * quality + boom + shocks)
frame = pd.DataFrame(
    {
        "plant": (plant + 101).astype(np.int16),
        "year": (year + 2015).astype(np.int16),
        "region": pd.Categorical.from_codes(plant % 3, ["North", "South", "West"]),
        "grant": (year >= lottery).astype(np.int8),
        "trained": trained.astype(np.int8),
        "since": since.clip(-4, 3).astype(np.int8),
        "workers": np.where(rng.random(len(plant)) < 0.02, np.nan, workers),
        "output": output.round(2),
    }
)
path = Path(__file__).with_name("plants.dta")
frame.to_stata(path, write_index=False, version=118, time_stamp=datetime(2027, 1, 1))
