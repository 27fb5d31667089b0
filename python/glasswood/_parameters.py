"""The parameters of boosted trees, as the text that the core reads."""

import json
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from . import _core
from .errors import ParameterError

type Given = Mapping[str, Any] | Iterable[tuple[str, Any]]
type Texts = dict[str, str]
"""Values by their parameters' first names."""

_FIRST_NAMES = {name: names[0] for names in _core.PARAMETER_NAMES for name in names}


def as_pairs(params: Given | None) -> list[tuple[str, Any]]:
    return list(params.items() if isinstance(params, Mapping) else params or ())


def as_texts(params: Given | None) -> Texts:
    """Checks each name and value. XGBoost takes several metrics as a list, or as a repeated key."""
    texts: list[tuple[str, str]] = []
    metrics: list[Any] = []
    for name, value in as_pairs(params):
        if name == "eval_metric" and value is not None:
            metrics += value if isinstance(value, list | tuple) else [value]
        elif value is not None:
            texts.append((str(name), _as_text(name, value)))
        elif name not in _FIRST_NAMES:
            texts.append((str(name), "None"))
    if metrics:
        texts.append(("eval_metric", ",".join(_as_text("eval_metric", name) for name in metrics)))
    _core.Params(texts)
    return {_FIRST_NAMES[name]: text for name, text in texts if name in _FIRST_NAMES}


def compiled(
    texts: Texts, earlier: Texts, model: _core.Forest | None
) -> tuple[Texts, _core.Params]:
    """`texts` on top of what a model was fitted with, unless they give it another objective."""
    given = texts.get("objective")
    if (
        model is not None
        and given
        and _core.Params([("objective", given)]).objective != model.objective
    ):
        texts, model = {"num_parallel_tree": str(model.parallel_trees)} | texts, None
    else:
        texts = earlier | texts
    return texts, _core.Params(list(texts.items()), model)


def _as_text(name: str, value: Any) -> str:
    if callable(value):
        role = "custom_metric" if name == "eval_metric" else "obj"
        raise ParameterError(f"{name} must be given by name; pass a function as {role}=")
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    has_names = hasattr(value, "items") and any(isinstance(key, str) for key, _ in value.items())
    if name == "feature_weights" and (isinstance(value, Mapping) or has_names):
        raise ParameterError("feature_weights go by position; pass a list in the features' order")
    # As pairs, because JSON would turn a position that is a key into text, which names no feature.
    items = list(value.items()) if hasattr(value, "items") and name != "feature_weights" else value
    try:
        return json.dumps(items, default=as_plain)
    except TypeError as error:
        raise ParameterError(f"{name} must hold numbers or names: {error}") from None


def as_plain(item: Any) -> Any:
    """For `json.dumps`: NumPy's values and other collections as Python's own."""
    return item.tolist() if hasattr(item, "tolist") else list(item)


def whole_number(count: Any, what: str, least: int = 1) -> int:
    if not issubclass(type(count), numbers.Real) or not least <= count < 2**63 or count % 1:
        raise ParameterError(f"{what} must be a whole number of at least {least}, not {count!r}")
    return int(count)
