"""The migration of a version 1 file to version 2. It works on the data alone."""

import math
from typing import Any

Data = dict[str, Any]

# In version 1's order.
_CENTER = ["center", "center_by_size", "center_curve"]
_SPREAD = ["log_spread", "log_spread_by_size", "log_spread_curve"]
_TERMS = [*_CENTER, "log_spread", "log_spread_by_se", *_SPREAD[1:]]
_MOST_CONCENTRATION = 1e9  # Version 1 held every beta below this.
_NO_SIZE = 1e300


def migrate(body: Data) -> Data:
    saved = {key: _plain(value) for key, value in body.items()}
    if "type" in body["model"] and body["model"]["type"] == "map":
        tables = {level: _model(each) for level, each in saved["model"].items()}
        return {"options": saved["options"], "by": tables}
    return {"options": saved["options"], "model": _model(saved)}


def _plain(value: Any) -> Any:
    """Without the wrappers of arrays, maps and floats that are not finite."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value["type"] in ("array", "float"):
        return value["values"] if value["type"] == "array" else float(value["values"])
    fields = value["values"] if value["type"] == "map" else value
    return {key: _plain(item) for key, item in fields.items()}


def _model(saved: Data) -> Data:
    model, summary = saved["model"], saved["prior"]
    head = {
        "method": saved["method"],
        "summary": summary,
        "reference": 0.0,
        "signs": None,
        "null": None,
    }
    if model["type"] == "RateModel":
        return head | _rates(model, summary["mean"]) | {"reference": summary["mean"]}
    context, scale = None, 1.0
    if model["type"] == "StructuredModel":
        origin, scale = model["units"]["origin"], model["units"]["unit"]
        context = _context(model, origin, scale, model["robust"])
        model = model["inner"]
    units, rule = model["units"], model["rule"]
    likelihood = {
        "kind": "normal",
        "origin": scale * units["origin"],
        "unit": scale * units["unit"],
        "log_size_mean": units["size_origin"],
        "log_size_sd": units["size_unit"],
    }
    if rule["type"] == "Blend" and (nodes := rule["priors"][0]["family"]["noise_nodes"]) > 1:
        likelihood |= {"kind": "student", "nodes": nodes, "variances": None}
    rest = {"typical_log_se": model["median_log_se"], "context": context, "prior": _rule(rule)}
    return head | {"likelihood": likelihood} | rest


def _rule(rule: Data) -> Data:
    if rule["type"] == "Unshrunk":
        return {"kind": "raw", "reason": rule["reason"]}
    if rule["type"] == "RadialRule":
        return rule | {"kind": "radial", "typical_se": rule["median_se"]}
    if rule["type"] == "LinearRule":
        pairs = zip(rule["shares"], rule["plausible"], strict=True)
        plausible = [each | {"share": share, "variance": each["tau2"]} for share, each in pairs]
        fitted = rule["fitted"]
        return fitted | {"kind": "normal", "variance": fitted["tau2"], "plausible": plausible}
    return _blend(rule, [_normals(prior) for prior in rule["priors"]])


def _blend(blend: Data, priors: list[Data]) -> Data:
    parts = [prior | {"share": share} for share, prior in zip(blend["shares"], priors, strict=True)]
    return {"kind": "mixture", "blend": parts, "missed_trend": [], "missed_spread": 0.0}


def _normals(prior: Data) -> Data:
    """Version 1 repeated each atom once for each value that a row's true variance may take."""
    family = prior["family"]
    nodes, shares = family["noise_nodes"], family["shares"]
    return {
        "places": family["means"][::nodes],
        "variances": family["variances"][::nodes],
        "pinned": 0,
        "runs": [start // nodes for start in family["starts"]],
        "shares_of_run": [sum(shares[k : k + nodes]) for k in range(0, len(shares), nodes)],
        "weights": prior["weights"],
        "blur": family["blur"],
        "coefficients": dict(zip(_TERMS, prior["values"], strict=True)),
        "fitted": [_TERMS[term] for term in prior["free"]],
        "uncertainty": prior["directions"],
    }


def _rates(model: Data, mean: float) -> Data:
    likelihood = {
        "kind": "binomial",
        "origin": 0.0,
        "unit": 1.0,
        "log_size_mean": model["size_origin"],
        "log_size_sd": model["size_unit"] if model["size_unit"] < _NO_SIZE else 0.0,
        "pooled_rate": mean,
    }
    return {
        "likelihood": likelihood,
        "typical_log_se": 0.0,
        "context": model["centers"] and _context(model, 0.0, 1.0, False),
        "prior": _blend(model["blend"], [_beta(prior, mean) for prior in model["blend"]["priors"]]),
    }


def _beta(prior: Data, mean: float) -> Data:
    """Its coefficients were those of the logit mean, then those of the log variance."""
    terms, stray = len(prior["values"]) // 2, prior["stray"]
    names = _CENTER[:terms] + _SPREAD[:terms]
    own = math.exp(max(min(prior["values"][terms], 50), -50))
    variance = own + 1 / (_MOST_CONCENTRATION * mean * (1 - mean))
    scales = [1.0] * terms + [own / variance / 2] * terms
    values = {n: s * v for n, s, v in zip(names, scales, prior["values"], strict=True)}
    atoms = 2 if stray else 1  # The second is the uniform law.
    return {
        "places": [0.0, 0.0][:atoms],
        "variances": [1.0, 2.0][:atoms],
        "pinned": atoms - 1,
        "runs": [0, 1][:atoms],
        "shares_of_run": [1.0] * atoms,
        "weights": [1 - stray, stray][:atoms],
        "blur": 0.0,
        "coefficients": dict.fromkeys(_TERMS, 0.0)
        | values
        | {"log_spread": math.log(variance) / 2},
        "fitted": names,
        "uncertainty": [
            [0.0] * atoms + [s * v for s, v in zip(scales, direction, strict=True)]
            for direction in prior["directions"]
        ],
    }


def _context(model: Data, origin: float, unit: float, screened: bool) -> Data:
    centers = model["centers"]
    design = centers["design"]
    return {
        "origin": origin,
        "unit": unit,
        "intercept": design["intercept"],
        "columns": [
            each | {"blank": each["mean"], "origin": each["mean"]} for each in design["features"]
        ],
        "levels": design["levels"],
        "left_out": design["dropped"],
        "coefficients": centers["coefficients"],
        "root": centers["root"],
        "variance": model["spread"],
        "added_size": 0.0,
        "groups": {
            "names": centers["group_names"],
            "effects": centers["group_effects"],
            "variances": centers["group_variances"],
            "columns": centers["group_designs"],
        },
        "fitted_rows": {"digest": centers["table"], "outliers_left_out": screened},
    }
