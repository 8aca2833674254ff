"""A fitted prior as versioned JSON. Loading builds only the listed types, and runs no code."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from shrinkwise.atomic import whole_file
from shrinkwise.errors import InputError
from shrinkwise.methods.base import Prior, Unshrunk
from shrinkwise.methods.beta_binomial import BetaBlend, BetaPrior
from shrinkwise.methods.linear import LinearRule, NormalPrior
from shrinkwise.methods.mixture.anchor import Anchor, Carried
from shrinkwise.methods.mixture.blend import Blend
from shrinkwise.methods.mixture.model import Family
from shrinkwise.methods.mixture.prior import MixturePrior
from shrinkwise.methods.pseudo_bayes import RadialRule
from shrinkwise.methods.structure.centers import Centers
from shrinkwise.model import Model
from shrinkwise.rows.block import Units
from shrinkwise.rows.design import Design, Feature
from shrinkwise.structured import StructuredModel

FORMAT, VERSION = "shrinkwise prior", 1
T = TypeVar("T", bound=type)

# The names and fields of these types are the stored format: changing one needs a new version.
_TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        Anchor, BetaBlend, BetaPrior, Blend, Carried, Centers, Design, Family, Feature, LinearRule,
        MixturePrior, Model, NormalPrior, Prior, RadialRule, StructuredModel, Units, Unshrunk,
    )
}  # fmt: skip


def storable(kind: T) -> T:
    _TYPES[kind.__name__] = kind
    return kind


@storable
@dataclass(frozen=True)
class SavedPrior:
    """A prior fitted earlier. Pass it as `method=` to shrink new rows without fitting again.

    `options` are the command line's column names, if it made the file. With --by, `model` maps
    each level to a saved prior of its own.
    """

    method: str
    prior: Prior | None
    model: Any
    options: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.method} (saved)"

    def save(self, path: str | Path) -> None:
        if self.model is None:
            raise InputError("A fit with cov belongs to its own rows, so it cannot be saved.")
        body = {name: _encode(value) for name, value in vars(self).items()}
        content = {"format": FORMAT, "version": VERSION, "checksum": _checksum(body)} | body
        with whole_file(Path(path)) as draft:
            draft.write_text(json.dumps(content, allow_nan=False), encoding="utf-8")


def load(path: str | Path) -> SavedPrior:
    """A prior that `Fit.save` or `shrinkwise shrink --save` wrote."""
    try:
        content = json.loads(Path(path).read_bytes())
        kind, version = content.pop("format"), content.pop("version")
        if (kind, version) == (FORMAT, VERSION):
            if content.pop("checksum") != _checksum(content):
                raise ValueError("wrong checksum")
            return SavedPrior(**{key: _decode(value) for key, value in content.items()})
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{str(path)!r} is not a saved prior, or is damaged. Save it again."
        ) from error
    raise InputError(
        f"{str(path)!r} is {kind!r} version {version!r}, and this release reads {FORMAT!r} up to "
        f"version {VERSION}. Upgrade shrinkwise."
    )


def _checksum(body: dict[str, Any]) -> str:
    """So that a changed number is an error and not a wrong result. Layout does not matter."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        if type(value) not in _TYPES.values():
            raise InputError("This method has no prior that could serve other rows.")
        fields = [f.name for f in dataclasses.fields(value) if f.metadata.get("stored", True)]
        return {"type": type(value).__name__} | {k: _encode(getattr(value, k)) for k in fields}
    if isinstance(value, np.ndarray):
        return {"type": "array", "values": value.tolist()}
    if isinstance(value, dict):
        return {"type": "map", "values": {key: _encode(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_encode(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return {"type": "float", "values": str(value)}
    return value


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item) for item in value)
    if not isinstance(value, dict):
        return value
    kind = value.pop("type")
    if kind == "array":
        array = np.array(value["values"])
        return array if array.dtype.kind == "i" else array.astype(float)
    if kind == "map":
        return {key: _decode(item) for key, item in value["values"].items()}
    if kind == "float":
        return float(value["values"])
    return _TYPES[kind](**{key: _decode(item) for key, item in value.items()})
