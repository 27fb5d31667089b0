"""An EBM's parameters about single features and terms, in the form that the core takes."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from ._features import Features
from ._values import as_cuts
from .errors import DataError, ParameterError

type Feature = str | int


@dataclasses.dataclass
class Wishes:
    types: list[tuple[Feature, str | list[str] | list[float]]]
    is_increasing: list[tuple[Feature, bool]]
    pairs: list[tuple[Feature, ...]]
    excluded: list[list[Feature]]
    excludes_mains: bool
    line: object = None


def gather(features: Features, types: Any, monotone: Any, terms: Any, exclude: Any) -> Wishes:
    """`terms` are those that `interactions` names."""
    pairs = [tuple(_term(term, "interactions")) for term in terms]
    for term in (term for term in pairs if len(term) != 2):
        raise ParameterError(f"interactions must name pairs of features, not {term!r}")
    excluded = [] if exclude is None else list(exclude) if is_list(exclude) else [exclude]
    directions = _by_feature(monotone, features, "monotone_constraints")
    for sign in (sign for sign in directions.values() if sign not in (-1, 0, 1, None)):
        raise ParameterError(f"monotone_constraints holds {sign!r}; use 1, -1 or 0")
    return Wishes(
        types=_types(features, _by_feature(types, features, "feature_types")),
        is_increasing=[(feature, bool(sign > 0)) for feature, sign in directions.items() if sign],
        pairs=pairs,
        excluded=[] if _is_mains(exclude) else [_term(term, "exclude") for term in excluded],
        excludes_mains=_is_mains(exclude),
    )


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _is_mains(exclude: Any) -> bool:
    return isinstance(exclude, str) and exclude == "mains"


def _feature(feature: Any, parameter: str) -> Feature:
    if isinstance(feature, str):
        return feature
    if not isinstance(feature, int | np.integer) or not 0 <= feature < 2**63:
        raise ParameterError(
            f"{parameter} holds {feature!r}, which is no feature's name or position"
        )
    return int(feature)


def _term(term: Any, parameter: str) -> list[Feature]:
    return [_feature(feature, parameter) for feature in (term if is_list(term) else [term])]


def _by_feature(given: Any, features: Features, parameter: str) -> dict[Feature, Any]:
    """From a value for each feature, or a mapping for some."""
    if given is None:
        return {}
    if hasattr(given, "items"):  # A pandas Series too, whose labels must not be overlooked.
        return {_feature(feature, parameter): value for feature, value in given.items()}
    values = list(given) if is_list(given) else []
    if len(values) != features.shape[1]:
        raise ParameterError(
            f"{parameter} must have a value for each of {features.shape[1]} features, or be a dict"
        )
    return dict(enumerate(values))


def _types(features: Features, given: dict[Feature, Any]) -> list[tuple[Feature, Any]]:
    """Columns that were given no type keep their own. Only an array's text is guessed at."""
    places = {name: at for at, name in enumerate(features.names or ())}
    given = {
        places.get(key, key) if isinstance(key, str) else key: kind for key, kind in given.items()
    }
    types: list[tuple[Feature, Any]] = []
    for at, position in enumerate(features.locate(None)):
        kind = given.pop(at, None)
        name = kind if isinstance(kind, str) else "auto" if kind is None else ""
        if name in ("auto", "ordinal"):
            order, is_ordered = features.frame.order(position)
            if name == "ordinal" and order is None:
                raise DataError(
                    f"feature {at} is ordinal, but its type has no order; "
                    "list its categories in feature_types"
                )
            if order and (is_ordered or name == "ordinal"):
                types.append((at, [str(category) for category in order]))
            elif features.frame.names is None:
                types.append((at, "guessed"))
        else:
            types.append((at, _spelt_out(kind)))
    return types + [(key, _spelt_out(kind)) for key, kind in given.items()]


def _spelt_out(kind: Any) -> str | list[str] | list[float]:
    if not is_list(kind):
        return str(kind)
    values = list(kind)
    return (as_cuts(values) if values else None) or [str(value) for value in values]
