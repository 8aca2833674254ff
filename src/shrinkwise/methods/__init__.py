"""The shrinkage methods. Pass one by name, or as an object, as `method=`."""

from typing import Any

from shrinkwise.errors import InputError
from shrinkwise.methods.base import Method, Prior, Rule
from shrinkwise.methods.james_stein import JamesStein
from shrinkwise.methods.normal import Normal

__all__ = ["BY_NAME", "JamesStein", "Method", "Normal", "Prior", "Rule"]

BY_NAME: dict[str, Method] = {"auto": Normal(), "james-stein": JamesStein(), "normal": Normal()}


def resolve(method: Any) -> Method:
    if isinstance(method, Method):
        return method
    name = method.strip().lower().replace("_", "-") if isinstance(method, str) else None
    if name not in BY_NAME:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(BY_NAME)}.")
    return BY_NAME[name]
