"""One tree, from left to right."""

import itertools
from typing import Any

from .._dumps import Node, count_trees, read_tree
from ..errors import ParameterError
from . import _style
from ._style import BLUE, FAINT, GREY, MUTED, RED, Figure
from ._training import as_trees

_MAX_DEPTH = 8


def tree(model: Any, index: int = 0, *, max_depth: int = 4, root: int | None = None) -> Figure:
    """A tree's splits and leaves. The branch that missing values take is marked.

    Args:
        model: Boosted trees.
        index: The tree's position: round after round, and within a round class after class.
        max_depth: The levels of splits to draw, up to 8. Deeper branches are summed up.
        root: Start at the node with this number, to look into such a branch.
    """
    trees = as_trees(model)
    forest, count = trees._forest, count_trees(trees._forest)
    if not -count <= index < count:
        raise ParameterError(f"there is no tree {index}, only {count} trees")
    if not 1 <= max_depth <= _MAX_DEPTH:
        raise ParameterError(f"max_depth must be from 1 to {_MAX_DEPTH}; root= looks deeper")
    listed = read_tree(forest, index % count, forest.labels)
    nodes: dict[int | None, Node] = {node.node: node for node in listed}
    if root is not None and root not in nodes:
        raise ParameterError(f"tree {index} has no node {root}")
    leaves: dict[int | None, int] = {}
    for node in reversed(listed):
        leaves[node.node] = 1 if node.feature is None else leaves[node.left] + leaves[node.right]

    lines, placed, edges = itertools.count(), [], []

    def place(node: Node, level: int) -> float:
        if node.feature is None or level == max_depth:
            height = float(next(lines))
        else:
            children = node.yes_and_no
            heights = [place(nodes[child], level + 1) for child in children]
            height = sum(heights) / 2
            for child, answer, other in zip(children, ("yes", "no"), heights, strict=True):
                edges.append(
                    (level, height, other, answer + " or missing" * (child == node.missing))
                )
        placed.append((node, level, height))
        return height

    place(listed[0] if root is None else nodes[root], 0)
    levels, rows = max(level for _, level, _ in placed), next(lines)
    path = [
        point
        for level, start, end, _ in edges
        for point in [(level, start), (level, end), (level + 1, end), (None, None)]
    ]
    boxes = [
        _box(node, leaves[node.node] if level == max_depth else 0) | {"x": level, "y": height}
        for node, level, height in placed
    ]
    small = {
        "showarrow": False,
        "xanchor": "left",
        "font": {"size": 10, "color": MUTED},
        "xshift": 2,
    }
    answers = [
        small
        | {"x": level, "y": end, "text": answer, "yanchor": "top" if end > start else "bottom"}
        for level, start, end, answer in edges
    ]
    hover = _style.dots(
        [level for _, level, _ in placed],
        [height for _, _, height in placed],
        FAINT,
        customdata=[[node.node, node.value, node.cover, node.gain] for node, _, _ in placed],
        hoverinfo="skip",
    )
    branches = _style.line(
        [x for x, _ in path], [y for _, y in path], GREY, line={"width": 1}, hoverinfo="skip"
    )
    names, output = trees._output_names(), listed[0].output
    notes = [
        f"{leaves[listed[0].node]:,} leaves",
        _style.output_note(names, output, forest.link),
        _style.on_scale("leaves add to the margin", forest.link),
    ]
    return _style.figure(
        [branches, hover],
        f"Tree {index % count}",
        notes,
        annotations=answers + boxes,
        xaxis={"visible": False, "range": [-0.55, levels + 0.45]},
        yaxis={"visible": False, "range": [rows - 0.4, -0.6]},
        height=150 + 42 * max(rows, 2),
        margin={"l": 10, "r": 10, "b": 10},
    )


def _box(node: Node, hidden_leaves: int) -> dict[str, Any]:
    details = f"node {node.node}<br>cover {_style.number(node.cover)}"
    box = {"showarrow": False, "borderpad": 3, "bgcolor": "white", "font": {"size": 11}}
    if node.feature is None:
        colour = RED if node.value > 0 else BLUE
        return box | {
            "text": f"<b>{node.value:+.4g}</b>",
            "bordercolor": colour,
            "hovertext": details,
        }
    details += f"<br>gain {_style.number(node.gain or 0)}"
    details += f"<br>{_style.text(node.feature)}<br>{_question(node, 200)}"
    if hidden_leaves:
        text = f"node {node.node}: {hidden_leaves:,} leaves"
        return box | {"text": text, "bgcolor": FAINT, "hovertext": details}
    text = f"<b>{_style.text(node.feature, 22)}</b><br>{_question(node, 22)}"
    return box | {"text": text, "bordercolor": GREY, "hovertext": details}


def _question(node: Node, longest: int) -> str:
    if node.categories is None:
        shown = node.shown
        is_brief = isinstance(shown, float) and abs(shown) < 1e4 and longest < 99
        return f"&lt; {shown:.7g}" if is_brief else f"&lt; {node.threshold_text}"
    listed, others = ", ".join(node.categories), len(node.categories) - 1
    if len(listed) <= longest or others < 1:
        return f"is {_style.text(listed, longest)}"
    return f"is {_style.text(node.categories[0], longest - 9)} +{others:,} more"
