"""The stored form of each kind of rule, users' own among them."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from shrinkwise.core.errors import InputError
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.methods.base import Prior, Rule, Unshrunk
from shrinkwise.methods.linear import LinearRule, OneNormal
from shrinkwise.methods.mixture.blend import Blend
from shrinkwise.methods.mixture.components import Family
from shrinkwise.methods.mixture.prior import MixturePrior
from shrinkwise.methods.mixture.terms import Term
from shrinkwise.methods.pseudo_bayes import RadialRule

Data = dict[str, Any]

TERMS = {
    "center": Term.CENTER,
    "center_by_size": Term.CENTER_SIZE,
    "center_curve": Term.CENTER_CURVE,
    "log_spread": Term.SPREAD,
    "log_spread_by_se": Term.SPREAD_SE,
    "log_spread_by_size": Term.SPREAD_SIZE,
    "log_spread_curve": Term.SPREAD_CURVE,
}
_NAMES = {term: name for name, term in TERMS.items()}


def write_rule(rule: Rule) -> Data:
    if type(rule) is Unshrunk:
        return {"kind": "raw", "reason": rule.reason}
    if type(rule) is LinearRule:
        pairs = zip(rule.shares.tolist(), rule.plausible, strict=True)
        plausible = [{"share": share} | _write_normal(prior) for share, prior in pairs]
        return {"kind": "normal"} | _write_normal(rule.fitted) | {"plausible": plausible}
    if type(rule) is RadialRule:
        return {
            "kind": "radial",
            "center": rule.center,
            "center_variance": rule.center_variance,
            "factor": rule.factor,
            "shrinkage": rule.shrinkage,
            "bend": rule.bend,
            "typical_se": rule.median_se,
        }
    if type(rule) is Blend:
        parts = zip(rule.shares.tolist(), rule.priors, strict=True)
        blend = [{"share": share} | _write_mixture(prior) for share, prior in parts]
        return {
            "kind": "mixture",
            "blend": blend,
            "missed_trend": list(rule.missed_trend),
            "missed_spread": rule.missed_spread,
        }
    if not _is_custom(type(rule)):
        raise InputError("This method has no prior that could serve other rows.")
    names = (
        [f.name for f in dataclasses.fields(rule)] if dataclasses.is_dataclass(rule) else vars(rule)
    )
    fields = {name: _write_value(getattr(rule, name), name) for name in names}
    return {"kind": "custom", "class": type(rule).__name__, "fields": fields}


def read_rule(data: Data, likelihood: Likelihood, described: Prior | None) -> Rule:
    kind = data["kind"]
    if kind == "raw":
        return Unshrunk(data["reason"])
    if kind == "normal":
        plausible = tuple(map(_read_normal, data["plausible"]))
        shares = np.array([part["share"] for part in data["plausible"]])
        return LinearRule(_read_normal(data), 0.0, 0.0, 0.0, plausible, shares, np.nan)
    if kind == "radial":
        keys = "center", "center_variance", "factor", "shrinkage", "bend", "typical_se"
        return RadialRule(*(data[key] for key in keys))
    if kind == "mixture":
        priors = tuple(_read_mixture(part, likelihood) for part in data["blend"])
        shares = np.array([part["share"] for part in data["blend"]])
        missed = {
            "missed_trend": tuple(data["missed_trend"]),
            "missed_spread": data["missed_spread"],
        }
        return Blend(priors, shares, (None,) * len(priors), described, **missed)
    return _read_custom(data["class"], data["fields"])


def _write_normal(prior: OneNormal) -> Data:
    return {
        "center": prior.center,
        "variance": prior.tau2,
        "center_variance": prior.center_variance,
    }


def _read_normal(data: Data) -> OneNormal:
    return OneNormal(data["center"], data["variance"], data["center_variance"])


def _write_mixture(prior: MixturePrior) -> Data:
    family = prior.family
    return {
        "places": family.means.tolist(),
        "variances": family.variances.tolist(),
        "pinned": family.pinned,
        "runs": family.starts.tolist(),
        "shares_of_run": family.shares.tolist(),
        "weights": prior.weights.tolist(),
        "blur": float(family.blur),
        "coefficients": {name: float(prior.values[term]) for name, term in TERMS.items()},
        "fitted": [_NAMES[term] for term in prior.free],
        "uncertainty": prior.directions.tolist(),
    }


def _read_mixture(data: Data, likelihood: Likelihood) -> MixturePrior:
    means, variances, shares, weights = (
        np.array(data[key], dtype=float)
        for key in ("places", "variances", "shares_of_run", "weights")
    )
    starts, free = np.array(data["runs"]), tuple(TERMS[name] for name in data["fitted"])
    family = Family(means, variances, shares, starts, 0 * weights, data["blur"], data["pinned"])
    values = np.array([data["coefficients"][_NAMES[term]] for term in Term], dtype=float)
    directions = np.reshape(data["uncertainty"], (-1, len(weights) + len(free)))
    return MixturePrior(likelihood, family, values, weights, free, directions)


def _is_custom(kind: type) -> bool:
    return kind.__module__.partition(".")[0] != "shrinkwise"


def _subclasses(kind: type) -> Iterator[type]:
    each: type
    for each in kind.__subclasses__():
        yield each
        yield from _subclasses(each)


def _read_custom(name: str, fields: Data) -> Rule:
    """Only a rule that the program has already defined is built, and none of its code is run."""
    defined = [kind for kind in _subclasses(Rule) if kind.__name__ == name and _is_custom(kind)]
    if not defined:
        raise InputError(
            f"This prior was fitted by someone's own rule, {name!r}. "
            "In Python, import the module that defines that class, and then load the file."
        )
    kind = defined[-1]  # A notebook may have defined it several times.
    if dataclasses.is_dataclass(kind) and {f.name for f in dataclasses.fields(kind)} != set(fields):
        raise InputError(f"{name!r} had the fields {list(fields)} when it was saved. Fit it anew.")
    rule: Rule = object.__new__(kind)
    for key, value in fields.items():
        object.__setattr__(rule, key, _read_value(value))
    return rule


def _write_value(value: Any, name: str) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        items = [_write_value(item, name) for item in value.ravel().tolist()]
        return {"array": items, "shape": list(value.shape), "type": value.dtype.name}
    if isinstance(value, list | tuple):
        items = [_write_value(item, name) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"map": {key: _write_value(item, name) for key, item in value.items()}}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(
        f"The rule's field {name!r} holds a {type(value).__name__}, which cannot be saved. "
        "Keep only numbers, text and arrays in it, or lists, tuples and dicts of those."
    )


def _read_value(data: Any) -> Any:
    if isinstance(data, list):
        return [_read_value(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return np.array(_read_value(data["array"]), dtype=data["type"]).reshape(data["shape"])
    if "map" in data:
        return {key: _read_value(item) for key, item in data["map"].items()}
    return tuple(_read_value(data["tuple"])) if "tuple" in data else float(data["float"])
