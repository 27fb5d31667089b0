"""Trees as a Polars frame, and in the layouts of XGBoost's JSON dump and of its pandas frame."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core
from .errors import TooLargeError

if TYPE_CHECKING:
    import polars as pl

# Python's JSON writer and reader recurse, twice for each level.
_MAX_JSON_DEPTH = 256


class Node(NamedTuple):
    tree: int
    output: int
    node: int
    depth: int
    feature: str | None
    threshold: float | None
    threshold_text: str | None
    categories: list[str] | None
    left: int | None
    right: int | None
    missing: int | None
    gain: float | None
    cover: float
    value: float

    @property
    def yes_and_no(self) -> tuple[int | None, int | None]:
        return (self.left, self.right) if self.categories is None else (self.right, self.left)

    @property
    def shown(self) -> float | str | None:
        """A threshold on a date or a time is text."""
        try:
            return float(self.threshold_text or "")
        except ValueError:
            return self.threshold_text


def read_tree(forest: _core.Forest, tree: int, names: list[str]) -> list[Node]:
    """The nodes, each after its parent."""
    nodes, output = [], tree // forest.parallel_trees % forest.outputs
    for number, depth, split, cover, value in forest.nodes(tree):
        fields: tuple[Any, ...] = (None,) * 8
        if split is not None:
            feature, threshold, categories, children, gain = split
            fields = (names[feature], *(threshold or (None, None)), categories, *children, gain)
        nodes.append(Node._make((tree, output, number, depth, *fields, cover, value)))
    return nodes


def count_trees(forest: _core.Forest) -> int:
    return forest.rounds * forest.outputs * forest.parallel_trees


def _trees(forest: _core.Forest) -> Iterator[list[Node]]:
    names = forest.labels
    return (read_tree(forest, tree, names) for tree in range(count_trees(forest)))


def as_polars(forest: _core.Forest) -> pl.DataFrame:
    import polars as pl

    schema: dict[str, Any] = dict.fromkeys(Node._fields, pl.UInt32)
    schema |= dict.fromkeys(["threshold", "gain", "cover", "value"], pl.Float64)
    schema |= {"feature": pl.String, "threshold_text": pl.String, "categories": pl.List(pl.String)}
    rows = [tuple(node) for nodes in _trees(forest) for node in nodes]
    return pl.DataFrame(rows, schema=schema, orient="row")


def as_json(forest: _core.Forest, with_stats: bool) -> list[str]:
    texts = []
    for nodes in _trees(forest):
        if (depth := max(node.depth for node in nodes)) > _MAX_JSON_DEPTH:
            raise TooLargeError(
                f"a tree has depth {depth}, but a JSON dump at most {_MAX_JSON_DEPTH}; "
                "dump it as text"
            )
        known: dict[int | None, dict[str, Any]] = {}
        # Children come after their parents, so backwards they are ready first.
        for node in reversed(nodes):
            entry: dict[str, Any] = {"nodeid": node.node}
            if node.feature is None:
                entry |= {"leaf": node.value} | ({"cover": node.cover} if with_stats else {})
            else:
                yes, no = node.yes_and_no
                condition = node.shown if node.categories is None else node.categories
                entry |= {"depth": node.depth, "split": node.feature, "split_condition": condition}
                entry |= {"yes": yes, "no": no, "missing": node.missing}
                entry |= {"gain": node.gain, "cover": node.cover} if with_stats else {}
                entry["children"] = [known.pop(yes), known.pop(no)]
            known[node.node] = entry
        texts.append(json.dumps(known.popitem()[1]))
    return texts


def as_pandas(forest: _core.Forest) -> Any:
    import pandas as pd

    rows = []
    for node in (node for nodes in _trees(forest) for node in nodes):
        numbers = (node.node, *node.yes_and_no, node.missing)
        own, *children = (None if at is None else f"{node.tree}-{at}" for at in numbers)
        feature, gain = ("Leaf", node.value) if node.feature is None else (node.feature, node.gain)
        cut = np.nan if node.shown is None else node.shown
        rows.append(
            (node.tree, node.node, own, feature, cut, *children, gain, node.cover, node.categories)
        )
    columns = ["Tree", "Node", "ID", "Feature", "Split", "Yes", "No", "Missing", "Gain", "Cover"]
    return pd.DataFrame(rows, columns=[*columns, "Category"])
