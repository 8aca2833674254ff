"""Draw the README's and the manual's own pictures. `shrinkwise paper` draws the other two."""

from pathlib import Path

import numpy as np
import polars as pl
from skimage import data, restoration

import shrinkwise as sw
from shrinkwise.report.style import ORANGE, panels

HERE = Path(__file__).parent

fit = sw.shrink("lift", "se", data=pl.read_csv(HERE.parents[1] / "examples/experiments.csv"))
sw.plot(fit).savefig(HERE / "fit.png", dpi=100)

clean = data.camera()[60:316, 130:386] / 255
noisy = np.random.default_rng(0).normal(clean, 0.1)
denoise = restoration.denoise_tv_chambolle
tuned = sw.tune(denoise, noisy, 0.1, bounds=(0.01, 1))
with panels(3, width=3.1) as (figure, axes):
    for panel, image, title in (
        (axes[0], noisy, "Noisy"),
        (axes[1], tuned.estimate, f"Tuned: weight {tuned.best:.2g}"),
    ):
        panel.imshow(image, cmap="gray", vmin=0, vmax=1)
        panel.set_title(title)
        panel.set_axis_off()
    true = [np.sum((denoise(noisy, weight) - clean) ** 2) for weight in tuned.settings]
    axes[2].semilogx(tuned.settings, tuned.curve, "o", label="estimated, from the noisy copy")
    axes[2].semilogx(tuned.settings, true, "-", color=ORANGE, linewidth=1, label="true")
    axes[2].set(xlabel="weight", ylabel="squared error", ylim=(0, 1.3 * max(true)))
    axes[2].legend()
figure.savefig(HERE / "tuning.png", dpi=110)
