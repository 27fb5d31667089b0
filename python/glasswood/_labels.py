"""A classifier's labels, to class numbers and back."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._vectors import Floats, blocks, check_present
from .errors import DataError


def find_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels in ascending order, in the labels' own type."""
    check_present(labels, "label")
    if labels.dtype.kind == "O":
        try:
            distinct = {label for block in blocks(labels) for label in set(block.tolist())}
            classes = np.array(sorted(distinct), dtype=object)
        except TypeError as error:
            raise DataError(f"Unknown label type: the labels mix types ({error})") from error
        if all(isinstance(label, str) for label in classes):
            return classes
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in "biufUTmM":
        raise DataError(f"Unknown label type: {labels.dtype}; use strings, integers or booleans")
    if labels.dtype.kind == "f":
        for row in np.flatnonzero((labels != np.floor(labels)) | np.isinf(labels))[:1]:
            raise DataError(
                f"Unknown label type: continuous. The label in row {row} is {labels[row]}; "
                "a classifier needs classes, so use a regressor or bin the labels"
            )
    return np.unique(np.concatenate([np.unique(block) for block in blocks(labels)]))


def encode(labels: NDArray[Any], classes: NDArray[Any]) -> Floats:
    """Each label's position among the classes."""
    check_present(labels, "label")
    positions = np.concatenate([_positions(block, classes) for block in blocks(labels)])
    for row in np.flatnonzero(positions < 0)[:1]:
        raise DataError(f"the label in row {row}, {labels[row]}, is not among the training labels")
    return positions.astype(np.float64)


def _positions(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    """-1 for a label that is not among the classes."""
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        nearest = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        return np.where(classes[nearest] == labels, nearest, -1)
    known = {label: at for at, label in enumerate(classes.tolist())}
    return np.array([known.get(label, -1) for label in labels.tolist()], dtype=np.intp)


def likeliest(margins: Floats, classes: int) -> NDArray[Any]:
    """Each row's class by its number."""
    if np.isnan(margins).any():
        row = np.argwhere(np.isnan(margins))[0, 0]
        raise DataError(f"row {row} has a score of NaN, so it has no likeliest label")
    if margins.ndim == 2:
        return np.asarray(margins.argmax(axis=1))
    # A model that saw one class has a margin for two.
    return (margins > (0 if classes > 1 else np.inf)).view(np.uint8)


def per_class(chances: Floats, classes: int) -> Floats:
    if classes == 1:
        return np.ones((len(chances), 1))
    return chances if chances.ndim == 2 else _core.with_complements(chances)


def to_json(classes: NDArray[Any]) -> dict[str, Any]:
    values = classes.astype(np.int64) if classes.dtype.kind in "mM" else classes
    kind = "O" if classes.dtype.kind == "T" else classes.dtype.str
    return {"dtype": kind, "values": values.tolist()}


def from_json(saved: dict[str, Any]) -> NDArray[Any]:
    dtype, values = saved["dtype"], saved["values"]
    if not re.fullmatch(r"O|[<>|](O|[biuf]\d\d?|U\d+|[mM]8(\[\w+\])?)", dtype):
        raise ValueError(f"{dtype!r} is not a type of labels")
    if not values or not all(isinstance(label, str | int | float) for label in values):
        raise ValueError("the labels are not a list of strings or numbers")
    # Text gets the width that it needs, because a stated one could take gigabytes.
    return np.array(values, dtype=str if dtype[1:2] == "U" else dtype)
