"""The demo: Efron and Morris's (1975) 18 batters after their first 45 at-bats of 1970."""

from importlib.resources import files
from typing import IO

import numpy as np
import polars as pl

from shrinkwise.core.text import text_table
from shrinkwise.verbs.shrink import shrink


def print_batters(file: IO[str]) -> None:
    batters = pl.read_csv((files("shrinkwise") / "data" / "efron_morris_1970.csv").read_bytes())
    at_bats = batters["ab1"].to_numpy()
    early, later = batters["h1"].to_numpy() / at_bats, batters["avg2"].to_numpy()
    # On this scale an average from 45 at-bats has standard error 1.
    x, truth = (np.sqrt(at_bats) * np.arcsin(2 * average - 1) for average in (early, later))
    fit = shrink(x, 1.0, method="james-stein")
    shrunk = (np.sin(fit.estimate / np.sqrt(at_bats)) + 1) / 2
    low, high = fit.loss.interval(0.95)

    print("Efron and Morris's 18 batters, after their first 45 at-bats of 1970\n", file=file)
    averages = {"first 45": early, "shrunk": shrunk, "rest of season": later}
    cells = {name: [f"{value:.3f}" for value in values] for name, values in averages.items()}
    print(text_table({"player": batters["player"].to_list()} | cells), file=file)
    print(
        f"""
James-Stein keeps a factor {np.ptp(fit.estimate) / np.ptp(x):.3f} of each batter's distance \
from the mean.

Total squared error, on the scale where each average has standard error 1:

  estimated from the 45 at-bats alone
    shrunk  {fit.loss.estimate:5.2f}   (95% range {low:.2f} to {high:.2f}; \
SURE {fit.loss.unbiased:.2f})
    raw     {fit.loss.raw:5.2f}
  measured against the rest of the season
    shrunk  {np.sum((fit.estimate - truth) ** 2):5.2f}
    raw     {np.sum((x - truth) ** 2):5.2f}""",
        file=file,
    )
