"""The shrinkage methods. Pass one by name, or as an object, as `method=`."""

from typing import Any

from shrinkwise.errors import InputError
from shrinkwise.methods.base import Method, Prior, Rule
from shrinkwise.methods.james_stein import JamesStein
from shrinkwise.methods.normal import Normal
from shrinkwise.methods.pseudo_bayes import Harmonic, PseudoBayes
from shrinkwise.theory import Marginal

__all__ = ["BY_NAME", "Harmonic", "JamesStein", "Method", "Normal", "Prior", "Rule"]

BY_NAME: dict[str, Method] = {"auto": Normal()} | {
    method.name: method for method in (JamesStein(), Normal(), Harmonic())
}


def resolve(method: Any) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, Marginal):
        return PseudoBayes(method)
    name = method.strip().lower().replace("_", "-") if isinstance(method, str) else None
    if name not in BY_NAME:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(BY_NAME)}.")
    return BY_NAME[name]
