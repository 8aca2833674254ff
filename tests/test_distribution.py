import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri

import shrinkwise as sw
from shrinkwise.core.normal_mixture import NormalMixture
from shrinkwise.core.normal_quantiles import quick_normal
from shrinkwise.methods.mixture import components


@example(seed=0, p=0.25, atom=False)  # One row starts far from all its components.
@given(seed=st.integers(0, 999), p=st.floats(0.001, 0.999), atom=st.booleans())
def test_quantile_inverts_the_distribution_function(seed, p, atom):
    rng = np.random.default_rng(seed)
    sds = np.exp(rng.normal(0, 2, (4, 200)))
    sds[0] *= not atom
    mixture = NormalMixture(rng.dirichlet([0.4] * 4, 200).T, rng.normal(0, 5, (4, 200)), sds)
    value = mixture.quantile(p)
    slack = 1e-6 * np.sqrt(mixture.moments()[1])
    assert (mixture.at_most(value + slack) >= p - 1e-6).all()
    assert (mixture.at_most(value - slack) <= p + 1e-6).all()


def test_a_point_mass_counts_on_both_sides():
    mixture = NormalMixture(np.array([[0.96], [0.04]]), np.zeros((2, 1)), np.array([[0.0], [1]]))
    assert mixture.at_least(0.0) == pytest.approx(0.98) == mixture.at_most(0.0)
    assert mixture.quantile(0.025) == 0 == mixture.quantile(0.975)


def test_the_quick_normal_law_keeps_its_bound():
    z = np.linspace(-9, 9, 100_001)
    assert np.abs(quick_normal(z) - ndtr(z)).max() < 3e-8


@pytest.mark.parametrize("p", [1e-9, 0.025, 0.5, 1 - 1e-6])
def test_many_rows_get_the_quantiles_that_each_gets_alone(p):
    rng = np.random.default_rng(3)
    weights, means = rng.dirichlet([0.2] * 30, 400).T, rng.normal(0, 5, (30, 400))
    law = NormalMixture(weights, means, np.exp(rng.normal(0, 2, (30, 400))))
    together, sd = law.quantile(p), law.moments()[1] ** 0.5
    alone = [law.take([row]).quantile(p)[0] for row in range(0, 400, 10)]
    assert np.abs((together[::10] - alone) / sd[::10]).max() < 1e-6
    assert ndtri(law.at_most(together)) == pytest.approx(ndtri(p), abs=1e-4)


@pytest.mark.parametrize(("rows", "sized"), [(60, False), (1500, False), (1500, True)])
@pytest.mark.parametrize("values", [(0, 0, 0, 0, 4), (-3, 0, 6), range(6)])
def test_merging_a_lattices_atoms_hardly_moves_an_interval(rows, sized, values, monkeypatch):
    rng = np.random.default_rng(rows)
    se = np.exp(rng.normal(0, 0.6, rows))
    size = rng.lognormal(size=rows) if sized else None
    x = rng.normal(rng.choice(values, rows) * (1 if size is None else size**0.5), se)
    merged = np.array(sw.shrink(x, se, size=size).interval())
    monkeypatch.setattr(components, "ALIKE", 0.0)
    apart = np.abs(merged - sw.shrink(x, se, size=size).interval()) / se
    assert (sized or apart.any()) and np.sqrt(np.mean(apart**2)) < 0.01 and apart.max() < 0.05
