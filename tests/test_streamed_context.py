"""Context, estimated errors, observations and questions, on a stream and in memory."""

import gc
import json
from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support import run

import shrinkwise as sw
from shrinkwise.engine import out_of_core, pipeline
from shrinkwise.files.convention import Convention
from shrinkwise.outcomes import in_passes
from shrinkwise.rows import sampling

ADDED = "shrunk", "sd", "lower", "upper", "lfsr"


def table(n, groups=40):
    rng = np.random.default_rng(n)
    group, z, se = rng.integers(groups, size=n), rng.normal(size=n), rng.uniform(0.5, 2, n)
    theta = rng.normal(0, 0.8, groups)[group] + 0.5 * z + rng.normal(0, 0.5, n)
    trials = rng.integers(20, 400, n)
    columns = {
        "name": [f"r{k}" for k in range(n)],
        "estimate": rng.normal(theta, se), "se": se, "z": z, "year": rng.integers(6, size=n),
        "k": rng.binomial(trials, expit(theta / 2 - 2)), "m": trials, "flag": z > 1,
        "g": [f"g{k}" for k in group], "kind": rng.choice(["a", "b", "c"], n), "df": 4 + group % 3,
        "few": rng.binomial(trials, 0.05), "lot": np.arange(n) % (n // 4),
    }  # fmt: skip
    blank = pl.int_range(n) % 97
    return pl.DataFrame(columns).with_columns(
        g=pl.when(blank != 5).then("g"), z=pl.when(blank != 6).then("z"),
        estimate=pl.when(blank != 7).then("estimate"),
    )  # fmt: skip


def in_folder(frame, folder):
    folder.mkdir()
    for k, part in enumerate(frame.iter_slices(len(frame) // 3 + 7)):
        part.write_parquet(folder / f"{k}.parquet")
    return folder


def flat(content, path=""):
    if isinstance(content, dict | list):
        items = content.items() if isinstance(content, dict) else enumerate(content)
        return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}
    return {path: content}


def assert_alike(one, other, tolerance=1e-6):
    assert one.columns == other.columns
    for name, column in one.to_dict().items():
        if column.dtype.is_float():
            near = 0.01 if "svalue" in name else 1e-3 if "robust_" in name else tolerance
            np.testing.assert_allclose(column, other[name], atol=near, err_msg=name)
        else:
            assert column.equals(other[name]), name


@pytest.mark.parametrize(
    "options",
    [
        "--groups g kind --covariates z --discoveries 0.1 --side above",
        "--successes k --trials m --groups g --top 3",
        "--groups kind --time year --method normal --select flag",
        "--df df --ship 0.5",
        "--null empirical --top-raw 150",
        "--by kind --covariates z --top 200",
        "--estimate estimate z --se se --by kind",
        "--estimate estimate z --se se --groups g --discoveries 0.1 --above 1",
        "--estimate estimate z --se se --df df",
        "--by lot --method normal --above 1",
        "--value estimate --unit g --groups df --ranks",
        "--value estimate --unit g --covariates z kind df --by flag",
        "--groups g --top 1 --compound percent --contrast r3 r800",
        "--top 300 --compound percent --covariates z kind --robust",
        "--successes k --trials m --robust --contrast r1 r2",
        "--treated k m --control few m --measure odds-ratio --by kind",
        "--treated k m --control few m --measure lift --top 5",
        "--treated estimate se m --control z se m --spread sd --groups g",
    ],
)
def test_a_folder_gives_what_one_file_does(capsys, tmp_path, options):
    frame = table(900).drop_nulls("g") if "--unit" in options else table(900)
    frame.write_parquet(tmp_path / "t.parquet")
    streamed = tmp_path / ("out.parquet" if "--unit" in options else "out")
    folder, found = in_folder(frame, tmp_path / "in"), []
    for path, output in ((tmp_path / "t.parquet", tmp_path / "one.parquet"), (folder, streamed)):
        status, out, err = run(capsys, "shrink", path, *options.split(), "--json", "-o", output)
        assert status == 0, err
        found.append(flat(json.loads(out)))
    assert_alike(pl.read_parquet(streamed), pl.read_parquet(tmp_path / "one.parquet"))
    for name, value in found[1].items():
        # A stream takes a selection's loss without the smallest terms, and cuts lfsr in bins.
        rough = "selected" in name and ("total" not in name or "--discoveries" in options)
        near = 0.05 if rough else 1e-4 if "robust" in name else 1e-6
        assert found[0][name] == (
            pytest.approx(value, rel=near) if type(value) is float else value
        ), name


def test_a_lazy_frame_in_context(tmp_path):
    frame, context = table(1200), {"groups": "g", "covariates": ["z", "kind"]}
    fit, lazy = (sw.shrink("estimate", "se", data=d, **context) for d in (frame, frame.lazy()))
    assert_alike(lazy.to_frame().collect(), fit.to_frame())
    for ask in (lambda f: f.top(4), lambda f: f.discoveries(0.1, "above")):
        assert np.array_equal(ask(lazy), ask(fit))
        assert lazy.total(ask(lazy)).sd == pytest.approx(fit.total(ask(fit)).sd)
    assert lazy.loss_of("flag").estimate == pytest.approx(fit.loss_of("flag").estimate, rel=0.02)
    again = sw.shrink("estimate", "se", data=frame.lazy(), method=lazy.saved, **context)
    assert again.estimate == pytest.approx(fit.estimate, abs=1e-6)
    sw.write_report(lazy, tmp_path / "r.html")
    assert f">{fit.estimate.argmin() + 1}<" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("kind", ["polars", "dask"])
def test_lazy_observations_and_tables(kind):
    frame = table(600).drop_nulls("g")
    lazy = frame.lazy()
    if kind == "dask":
        lazy = pytest.importorskip("dask.dataframe").from_pandas(frame.to_pandas(), npartitions=3)
    means = (sw.shrink_means("estimate", "g", data=d, groups="df") for d in (lazy, frame))
    assert_alike(*(fit.to_frame() for fit in means))
    each = (
        sw.by("kind", sw.shrink, "estimate", "se", data=d, method="normal") for d in (lazy, frame)
    )
    streamed, whole = ({k: fit.loss.estimate for k, fit in fits.items()} for fits in each)
    assert streamed == pytest.approx(whole)
    blanks = sw.by("g", lambda data: data, data=table(600).lazy())[None]
    assert blanks.collect()["g"].to_list() == [None] * 7
    fits = [sw.shrink_means("estimate", "g", data=d, covariates="z") for d in (lazy, frame)]
    assert_alike(*(fit.to_frame() for fit in fits))
    saved = {"covariates": "z", "method": fits[0].saved}
    assert_alike(
        *(sw.shrink_means("estimate", "g", data=d, **saved).to_frame() for d in (lazy, frame))
    )
    with pytest.raises(sw.InputError, match="varies within a unit, needs all rows"):
        sw.shrink_means("estimate", "g", data=lazy, covariates="z", method="normal")
    arms = {"treated": ("k", "m"), "control": ("few", "m"), "measure": "lift"}
    streamed, whole = (sw.shrink(data=d, **arms) for d in (lazy, frame))
    assert streamed.summary.reading == whole.summary.reading
    assert streamed.loss.interval() == pytest.approx(whole.loss.interval())
    assert streamed.total("flag").upper == pytest.approx(whole.total("flag").upper)
    assert streamed.estimate == pytest.approx(whole.estimate)
    assert np.array_equal(streamed.top(7), whole.top(7))


def test_several_lazy_outcomes_in_context(tmp_path, capsys):
    frame, given = table(500), {"x": ["estimate", "z"], "se": "se", "groups": "g", "df": "df"}
    lazy, fit = (sw.shrink(data=d, **given) for d in (frame.lazy(), frame))
    assert_alike(lazy.to_frame().collect(), fit.to_frame())
    assert lazy.loss.interval() == pytest.approx(fit.loss.interval())
    assert lazy.loss_of("flag").estimate == pytest.approx(fit.loss_of("flag").estimate, rel=0.05)
    assert np.array_equal(lazy.discoveries(0.1), fit.discoveries(0.1))
    again = (sw.shrink(data=d, method=lazy.saved, **given) for d in (frame.lazy(), frame))
    np.testing.assert_allclose(*(each.estimate for each in again), atol=1e-6)
    options = "--estimate", "estimate", "z", "--se", "se", "--report", tmp_path / "r.html"
    assert run(capsys, "shrink", in_folder(frame, tmp_path / "in"), *options)[0] == 0
    assert "The outcomes" in (tmp_path / "r.html").read_text()


def test_several_outcomes_in_context_by_passes(monkeypatch):
    for module in (sampling, pipeline, out_of_core, in_passes):
        monkeypatch.setattr(module, "WHOLE_ROWS", 3000)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 2000)
    frame, given = table(6000, 300), {"x": ["estimate", "z"], "se": "se", "groups": "g"}
    lazy, fit = (sw.shrink(data=d, **given) for d in (frame.lazy(), frame))
    assert lazy.stream.exact is None
    assert_alike(lazy.to_frame().collect(), fit.to_frame())
    assert lazy.loss.interval() == pytest.approx(fit.loss.interval())


def test_many_lazy_tables():
    frame = table(400).with_columns(lot=pl.when(pl.col("lot") != 7).then("lot"))
    lazy, whole = (
        sw.by("lot", sw.shrink, "estimate", "se", data=d, method="normal")
        for d in (frame.lazy(), frame)
    )
    gc.collect()
    assert list(lazy) == list(whole) and len(lazy) == 100
    for lot in (0, 55, 99, None):
        assert_alike(lazy[lot].to_frame().collect(), whole[lot].to_frame())


def test_the_levels_of_a_folder_share_its_readings(capsys, tmp_path, monkeypatch):
    folder, frames, readings = in_folder(table(900), tmp_path / "in"), Convention.frames, []
    monkeypatch.setattr(Convention, "frames", lambda *a: readings.append(1) or frames(*a))
    options = "--by", "g", "--method", "normal", "-o"
    assert run(capsys, "shrink", folder, *options, tmp_path / "out")[0] == 0
    assert len(readings) <= 3 * 5
    bad = pl.read_parquet(folder / "1.parquet")
    bad[200, "se"] = -1.0
    bad.write_parquet(folder / "1.parquet")
    error = run(capsys, "shrink", folder, *options, tmp_path / "again")[2]
    assert "1.parquet" in error and "negative in row 201 " in error
    assert not (tmp_path / "again").exists()


def test_a_control_that_distant_rows_share_is_found_on_a_stream(capsys, tmp_path):
    sizes = np.append(np.arange(5000, 5299), 5000)
    frame = pl.DataFrame({"k": 400 + sizes % 37, "c": 400, "n": sizes})
    folder = in_folder(frame, tmp_path / "in")
    arms = ["--treated", "k", "n", "--control", "c", "n", "-o"]
    error = run(capsys, "shrink", folder, *arms, tmp_path / "out")[2]
    assert "share their control" in error and "--control-id" in error
    assert "share their control" in run(capsys, "shrink", folder, *arms[:-1])[1]
    assert run(capsys, "shrink", folder, "--control-id", "none", *arms, tmp_path / "out")[0] == 0


def test_an_unknown_name_in_a_contrast_leaves_no_output(capsys, tmp_path):
    folder, output = in_folder(table(60), tmp_path / "in"), tmp_path / "out.csv"
    error = run(capsys, "shrink", folder, "--contrast", "r1", "nobody", "-o", output)[2]
    assert "0 rows are named 'nobody'" in error and not output.exists()


def test_questions_of_a_lazy_frame():
    exact = pl.when(pl.col("lot") != 3).then("se").otherwise(0)
    frame = table(700).with_columns(weight=pl.col("se") - 1, se=exact)
    fit, lazy = (sw.shrink("estimate", "se", data=d, covariates="z") for d in (frame, frame.lazy()))
    for ask in (
        lambda f: [f.lfdr, f.svalue, f.prob_above(0.4), *f.stakes(0.2).to_columns().values()],
        lambda f: [*f.robust_interval(0.9).to_columns().values()],
        lambda f: astuple(f.contrast("weight")) + astuple(f.contrast({3: 1, 650: -2})),
        lambda f: astuple(f.total("flag", compound="percent")),
    ):
        np.testing.assert_allclose(ask(lazy), ask(fit), rtol=1e-6, atol=1e-9)


def test_streamed_draws_share_their_errors_across_files(capsys, tmp_path):
    frame = table(300, groups=12).with_columns(se=3 * pl.col("se")).drop_nulls()
    folder, output = in_folder(frame, tmp_path / "in"), tmp_path / "out.parquet"
    assert run(capsys, "shrink", folder, "--groups", "g", "--draws", 1500, "-o", output)[0] == 0
    fit = sw.shrink("estimate", "se", data=frame, groups="g")
    draws = pl.read_parquet(output).select(pl.selectors.starts_with("draw_")).to_numpy()
    assert np.abs((draws.mean(axis=1) - fit.estimate) / draws.std(axis=1)).max() < 0.12
    in_memory = fit.draws(6000).T
    for rows in (np.ones(len(fit), dtype=bool), (frame["g"] == "g1").to_numpy()):
        spread, expected = (each[rows].sum(axis=0).std() for each in (draws, in_memory))
        assert spread == pytest.approx(expected, rel=0.07)
    assert draws.sum(axis=0).var() > 2 * draws.var(axis=1).sum()


def test_a_table_too_large_to_collect(tmp_path):
    """Its context comes from passes. The linear mixed model of all its rows is the other route."""
    frame, context = table(410_000, 9000), {"groups": "g", "covariates": "z"}
    fit = sw.shrink_rates("k", "m", data=frame, **context)
    lazy = sw.shrink_rates(
        "k", "m", data=pl.scan_parquet(in_folder(frame, tmp_path / "in")), **context
    )
    assert fit.summary.fitted_to.whole
    assert lazy.loss.interval() == pytest.approx(fit.loss.interval(), rel=1e-6)
    assert lazy.notes == fit.notes
    assert lazy.glimpse.estimate == pytest.approx(fit.estimate[lazy.glimpse.ids - 1], abs=1e-8)
    whole = sw.shrink_rates("k", "m", data=frame, method="beta-binomial", **context)
    assert np.mean(((fit.estimate - whole.estimate) / fit.sd) ** 2) ** 0.5 < 0.1
    assert fit.loss.estimate == pytest.approx(whole.loss.estimate, rel=0.02)
