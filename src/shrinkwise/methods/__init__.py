"""The shrinkage methods. Pass one by name, or as an object, as `method=`."""

from typing import Any

from shrinkwise.errors import InputError
from shrinkwise.methods.auto import Auto
from shrinkwise.methods.base import Method, Prior, Rule
from shrinkwise.methods.flexible import NPMLE, PointLaplace, PointNormal, ScaleMixture
from shrinkwise.methods.james_stein import JamesStein
from shrinkwise.methods.normal import Normal
from shrinkwise.methods.pseudo_bayes import Harmonic, PseudoBayes
from shrinkwise.theory import Marginal

__all__ = [
    "BY_NAME", "NPMLE", "Auto", "Harmonic", "JamesStein", "Method", "Normal", "PointLaplace",
    "PointNormal", "Prior", "Rule", "ScaleMixture",
]  # fmt: skip

_NAMED = Auto, JamesStein, Normal, PointNormal, PointLaplace, ScaleMixture, NPMLE, Harmonic
BY_NAME: dict[str, Method] = {method.name: method() for method in _NAMED}


def resolve(method: Any) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, Marginal):
        return PseudoBayes(method)
    name = method.strip().lower().replace("_", "-") if isinstance(method, str) else None
    if name not in BY_NAME:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(BY_NAME)}.")
    return BY_NAME[name]
