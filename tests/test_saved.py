import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import ROOT, error, run, simulate, sure_by_differences

import shrinkwise as sw

X, SE, _ = simulate(60, 1, 3, 0.5)
EXTRAS = {
    "covariates": {"z": np.cos(np.arange(60)), "kind": list("abc") * 20},
    "groups": np.arange(60) // 5,
}
STORED = sorted((ROOT / "tests/stored").glob("*.json"))
V1 = ROOT / "tests/stored/v1"
V1_RESULTS = pl.read_csv(V1 / "results.csv").partition_by("prior", "rows", as_dict=True)


@pytest.mark.parametrize("method", list(sw.methods.BY_NAME))
@pytest.mark.parametrize(
    "options", [{}, {"size": SE**-2, "df": 5}, EXTRAS], ids=["plain", "df", "groups"]
)
def test_a_loaded_prior_gives_the_same_estimates(method, options, tmp_path):
    fit = sw.shrink(X, SE, method=method, **options)
    fit.save(tmp_path / "prior.json")
    again = sw.shrink(X, SE, method=sw.load(tmp_path / "prior.json"), **options)
    assert_allclose(again.estimate, fit.estimate, atol=1e-9)
    assert_allclose(again.interval(), fit.interval(), atol=1e-7)


@pytest.mark.parametrize("options", [{}, EXTRAS], ids=["plain", "groups"])
def test_rates_too(options, tmp_path):
    k = np.random.default_rng(0).binomial(50, 1 / (1 + np.exp(2 - X / 3)))
    fit = sw.shrink_rates(k, 50, **options)
    fit.save(tmp_path / "prior.json")
    again = sw.shrink_rates(k, 50, method=sw.load(tmp_path / "prior.json"), **options)
    assert_allclose([again.estimate, again.sd], [fit.estimate, fit.sd], atol=1e-12)


def test_new_rows_get_the_old_prior_and_an_honest_loss():
    prior = sw.shrink(*simulate(2000, 2, 3, 0.8)[:2]).saved
    x, se, _ = simulate(20, 3, 3, 0.8)
    fit = sw.shrink(x, se, method=prior)
    assert sw.shrink(x[:1], se[:1], method=prior).estimate == pytest.approx(fit.estimate[:1])
    expected = sure_by_differences(lambda x: sw.shrink(x, se, method=prior).estimate, x, se)
    assert fit.loss.unbiased == pytest.approx(expected, abs=1e-4)
    x, se, theta = simulate(500, 4, 3)
    drifted = sw.shrink(x, se, method=prior)
    assert drifted.loss.interval()[0] < error(drifted, theta) < drifted.loss.interval()[1]


def test_what_the_prior_needs_is_asked_for():
    for options, message in (({"size": SE**-2}, "size"), (EXTRAS, "fitted with")):
        with pytest.raises(sw.InputError, match=message):
            sw.shrink(X, SE, method=sw.shrink(X, SE, **options).saved)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_files_of_every_version_still_give_their_estimates(path, capsys, tmp_path):
    run(capsys, "apply", path, path.with_name("rows.csv"), "-o", tmp_path / "out.csv")
    expected = pl.read_csv(path.with_name("rows.csv"))[path.stem]
    assert_allclose(pl.read_csv(tmp_path / "out.csv")["shrunk"], expected, rtol=1e-9)


@pytest.mark.parametrize(("name", "rows"), V1_RESULTS, ids=str)
def test_every_kind_of_version_1_prior_gives_what_it_gave(name, rows, capsys, tmp_path):
    output, expected = tmp_path / "out.parquet", V1_RESULTS[name, rows]
    assert not run(capsys, "apply", V1 / f"{name}.json", V1 / f"{rows}.csv", "-o", output)[2]
    result, sd = pl.read_parquet(output), expected["sd"].to_numpy()
    for column in ("shrunk", "sd"):
        assert_allclose(result[column].to_numpy() / sd, expected[column] / sd, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("not json", "not a saved prior"),
        ("[1]", "not a saved prior"),
        (json.dumps({"format": "shrinkwise prior", "version": 99}), "Upgrade"),
        (
            json.dumps({"format": "shrinkwise prior", "version": 1, "model": {"type": "eval"}}),
            "damaged",
        ),
    ],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "prior.json").write_text(content)
    with pytest.raises(sw.InputError, match=message):
        sw.load(tmp_path / "prior.json")


def test_a_changed_number_is_noticed(tmp_path):
    content = json.loads(STORED[1].read_text())
    (tmp_path / "prior.json").write_text(json.dumps(content, indent=2))
    assert sw.load(tmp_path / "prior.json").method == content["method"]
    content["model"]["units"]["origin"] += 1
    (tmp_path / "prior.json").write_text(json.dumps(content))
    with pytest.raises(sw.InputError, match="damaged"):
        sw.load(tmp_path / "prior.json")


def test_means_too():
    units = np.random.default_rng(0).integers(25, size=60)
    fit = sw.shrink_means(X, units)
    assert_allclose(sw.shrink_means(X, units, method=fit.saved).estimate, fit.estimate)
