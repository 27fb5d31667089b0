"""Trees in the layouts of XGBoost's JSON dump and of its pandas frame."""

import itertools
import json
from typing import Any

import numpy as np

from . import _core


def as_json(forest: _core.Forest, with_stats: bool) -> list[str]:
    texts = []
    for _, nodes in itertools.groupby(forest.nodes(), key=lambda node: node[0]):
        known: dict[int, dict[str, Any]] = {}
        # Children come after their parents, so backwards they are ready first.
        for _, _, number, depth, split, cover, value in reversed(list(nodes)):
            node: dict[str, Any] = {"nodeid": number}
            if split is None:
                node |= {"leaf": value} | ({"cover": cover} if with_stats else {})
            else:
                feature, threshold, categories, (left, right, missing), gain = split
                yes, no = (left, right) if categories is None else (right, left)
                condition = threshold if categories is None else categories
                node |= {"depth": depth, "split": feature, "split_condition": condition}
                node |= {"yes": yes, "no": no, "missing": missing}
                node |= {"gain": gain, "cover": cover} if with_stats else {}
                node["children"] = [known.pop(yes), known.pop(no)]
            known[number] = node
        texts.append(json.dumps(known.popitem()[1]))
    return texts


def as_pandas(forest: _core.Forest) -> Any:
    import pandas as pd

    rows = []
    for tree, _, number, _, split, cover, value in forest.nodes():
        feature, threshold, categories, children, gain = split or ("Leaf", None, None, (), value)
        ids: Any = [f"{tree}-{child}" for child in children]
        left, right, missing = ids or (None, None, None)
        yes, no = (left, right) if categories is None else (right, left)
        cut = np.nan if threshold is None else threshold
        rows.append(
            (
                tree,
                number,
                f"{tree}-{number}",
                feature,
                cut,
                yes,
                no,
                missing,
                gain,
                cover,
                categories,
            )
        )
    columns = ["Tree", "Node", "ID", "Feature", "Split", "Yes", "No", "Missing", "Gain", "Cover"]
    return pd.DataFrame(rows, columns=[*columns, "Category"])
