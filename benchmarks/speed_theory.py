"""A 200-point loss-risk curve against `scipy.integrate.quad` point by point."""

import time

import numpy as np
from scipy import integrate, special, stats
from timing import best_seconds

from shrinkwise import theory

P, NORMS = 10, np.linspace(0, 20, 200)


def james_stein(s):
    return 1 - (P - 2) / s, P - (P - 2) ** 2 / s


def power_prior(s, b=4.25):
    m, raised = special.hyp1f1([b, b + 1], P / 2, -s / 2)
    shrinkage = 2 * b / P * special.hyp1f1(b + 1, P / 2 + 1, -s / 2) / m
    return 1 - shrinkage, P - 4 * b * raised / m - s * shrinkage**2


def by_quad(rule, norm):
    lam, freedoms = norm**2, np.array([P, P + 2, P + 4])

    def integrand(r):
        h, delta = rule(r * r)
        gap, (f0, f2, f4) = delta - h * h * r * r - lam, stats.ncx2.pdf(r * r, freedoms, lam)
        return 2 * r * (gap**2 * f0 + 4 * h * lam * ((gap + h) * f2 + h * lam * f4))

    typical = np.sqrt(lam + P)
    return integrate.quad(integrand, max(typical - 9, 0), typical + 9, epsabs=0, epsrel=1e-8)[0]


for m, rule in (
    (theory.JamesStein(P), james_stein),
    (theory.InversePowerPrior(P, 0, 4.25), power_prior),
):
    start = time.perf_counter()
    expected = [by_quad(rule, norm) for norm in NORMS]
    theirs = time.perf_counter() - start
    ours = best_seconds(lambda m=m: theory.loss_risk(m, m.unbiased, NORMS))
    gap = np.abs(theory.loss_risk(m, m.unbiased, NORMS) / expected - 1).max()
    print(f"{m}: quad {theirs:.2f} s, ours {ours:.4f} s, ratio {theirs / ours:.0f}, gap {gap:.0e}")
