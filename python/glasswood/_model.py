"""What every fitted model can do, of either family, whether it is an estimator or not."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from . import _core, _vectors
from ._cells import Cells
from ._dataset import Dataset, offset_columns
from ._explanation import Explanation
from ._features import Features
from ._frames import as_frame, as_plain_rows
from ._vectors import Floats
from .errors import ParameterError

if TYPE_CHECKING:
    import onnx
    import polars as pl

type Rounds = tuple[int, int] | None

ESTIMATOR = "estimator"
RENAMES = "renamed_columns"


class Model:
    _parses_text: ClassVar[bool] = False
    """Whether a column may mix numbers with text."""

    @property
    def _compiled(self) -> _core.Forest | _core.Ebm:
        raise NotImplementedError

    @property
    def _scored(self) -> _core._Scored:
        """The model as it scores now."""
        raise NotImplementedError

    @property
    def _thread_count(self) -> int:
        raise NotImplementedError

    @property
    def _has_classes(self) -> bool:
        """Whether the outputs are rival classes, and not targets or quantiles."""
        raise NotImplementedError

    def _checked(self, rounds: Rounds) -> Rounds:
        if rounds is not None:
            raise ParameterError("iteration_range applies only to boosted trees")
        return None

    def _output_names(self) -> list[Any] | None:
        """A name for each margin of a row, if there are several."""
        outputs = self._compiled.outputs
        return list(range(outputs)) if outputs > 1 else None

    def _renames(self) -> dict[str, str]:
        """Each training column's name as a feature, if `feature_names` renamed them."""
        text = self._compiled.attributes.get(RENAMES)
        return {} if text is None else json.loads(text)

    def _by_feature(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Each feature's column: that of training, unless `columns` has the name of either."""
        renames, names = self._renames(), self._compiled.labels
        found = {name: name for name in names} | {new: old for old, new in renames.items()}
        for key, column in columns.items():
            if (name := key if key in found else renames.get(key)) is None:
                raise ParameterError(f"columns has the key {key!r}, which is not a feature's name")
            found[name] = column
        return found

    def explain(
        self,
        X: Any,
        *,
        background: Any = None,
        interactions: bool = False,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> Explanation:
        """Exact Shapley values: each feature's share in each row's margin.

        Args:
            X: The rows to explain, in any form that `predict` takes.
            background: With it, a feature that is left out takes its value in each of these rows
                in turn (interventional SHAP). Without, trees follow the training rows' shares at
                each split (path-dependent SHAP), and an EBM gives each feature its own term and
                half of each of its pairs.
            interactions: Also split the values over pairs of features.
            base_margin: As for `predict`. It counts towards the base value.
            iteration_range: For trees, use the rounds in [start, end).
        """
        model, names = self._compiled, self._output_names()
        data = self._as_dataset(X, base_margin)
        features = data._features
        values, squares = self._shapley(
            data, background, interactions, base_margin, iteration_range
        )

        def classes_last(array: Floats) -> Floats:
            return np.moveaxis(array, 1, -1) if names else array[:, 0]

        return Explanation(
            values=classes_last(values[..., :-1]),
            base_values=classes_last(values[..., -1]),
            feature_names=model.labels,
            output_names=names,
            interactions=None if squares is None else classes_last(squares[..., :-1, :-1]),
            _has_classes=self._has_classes,
            _link=model.link,
            _categorical=frozenset(model.categorical),
            _cells=Cells(
                *features.frame.snapshot(features.locate(model.feature_names)),
                features.markers(model),
            ),
            _rows=range(len(values)),
        )

    def expr(
        self,
        kind: Literal[
            "prediction", "probability", "margin", "contributions", "reasons"
        ] = "prediction",
        *,
        output: Any = None,
        k: int | None = None,
        columns: Mapping[str, Any] | Sequence[Any] | None = None,
        base_margin: Any = None,
        background: Any = None,
        iteration_range: Rounds = None,
    ) -> pl.Expr:
        """The model, as it is now, as a Polars expression that finds its columns by name.

        Where a row has a value for each of several classes or targets, they make a struct.

        Args:
            kind: "prediction" is what `predict` gives. "probability" is that of the second of two
                classes, or of each of more. "margin" is the score before the link. "contributions"
                is a struct of Shapley values with their `base_value`. "reasons" is a list of the
                strongest of those, each a struct of `feature`, `value` and `contribution`.
            output: Keep to this class, or to the target or quantile with this number.
            k: The number of reasons; 3 by default.
            columns: A column's name or an expression for some features, by their names, or for all
                in order. A model that was fitted without names needs it.
            base_margin: A column's name, an expression or a number, or a list with one for each
                output. By default, the column that training took the offset from. A row whose
                offset is null or not finite gives null.
            background: As for `explain`.
            iteration_range: For trees, use the rounds in [start, end).
        """
        from ._expression import expression

        return expression(
            self,
            kind,
            output=output,
            k=k,
            columns=columns,
            base_margin=base_margin,
            background=background,
            rounds=iteration_range,
        )

    def to_sql(
        self,
        dialect: Literal["duckdb", "postgresql", "sqlite"] = "duckdb",
        *,
        output_margin: bool = False,
        columns: Mapping[str, str] | Sequence[str] | None = None,
        base_margin: Any = None,
    ) -> str | list[str]:
        """An SQL expression over the training columns; a list if a row has several values.

        It gives what `predict` does, or for a classifier the probability of the second of two
        classes, or of each of more.

        Args:
            dialect: The engine.
            output_margin: Give the score before the link.
            columns: Other names for some features' columns, by their own, or for all in order.
            base_margin: A column's name or a number, or a list with one for each output. By
                default, the column that training took the offset from.
        """
        from ._export import Export

        export = Export.of(self, output_margin, columns, base_margin)
        name = {"postgres": "postgresql"}.get(name := str(dialect).lower(), name)
        expressions = export.portable.to_sql(name, export.columns, export.offsets)
        return expressions if len(expressions) > 1 else expressions[0]

    def to_onnx(
        self,
        path: str | PathLike[str] | None = None,
        *,
        output_margin: bool = False,
        dtype: Any = "float64",
        matrix: bool | None = None,
        missing_text: str | None = None,
        columns: Mapping[str, str] | Sequence[str] | None = None,
        base_margin: Any = None,
    ) -> onnx.ModelProto:
        """The model as an ONNX graph. It needs the `onnx` extra.

        Its outputs are `label` and `probabilities` for a classifier, and otherwise `prediction`.

        Args:
            path: A file to write it to as well.
            output_margin: Make the score before the link its one output, `margin`.
            dtype: That of the inputs of numbers: "float64" or "float32". NaN is missing.
            matrix: Take all features as one input, `X`, and not each as a column of its own name.
                The default for a model of numbers that has no names.
            missing_text: What stands for a missing value among strings. By default the empty
                string, or `<missing>` if that is a category.
            columns: As for `to_sql`.
            base_margin: As for `to_sql`. A name makes an input.
        """
        from ._export import Export
        from ._onnx import to_onnx

        export = Export.of(self, output_margin, columns, base_margin)
        graph = to_onnx(export, dtype, matrix, missing_text)
        if path is not None:
            _core.replace_file(path, graph.SerializeToString())
        return graph

    def partial_dependence(
        self,
        X: Any,
        features: str | int | Sequence[str | int],
        *,
        points: int = 20,
        grid: Mapping[str | int, Sequence[Any]] | None = None,
        output_margin: bool = False,
        base_margin: Any = None,
    ) -> pl.DataFrame:
        """The mean prediction over X when some features are set to each value of a grid.

        The frame has a column per feature, `class` if there are several, and `mean`.

        Args:
            X: The rows to average over.
            features: One or more, by name or position.
            points: The most values per feature: quantiles of X, or its most frequent categories.
            grid: Your own values for some of the features.
            output_margin: Average margins, and not values or probabilities.
            base_margin: As for `predict`.
        """
        from ._dependence import partial_dependence

        return partial_dependence(
            self._compiled,
            self._request(X, base_margin, None),
            [features] if isinstance(features, str | int | np.integer) else features,
            points,
            grid or {},
            "margin" if output_margin else "probability",
            self._output_names(),
        )

    def _predict(self, X: Any, output: str, base_margin: Any, rounds: Rounds) -> Floats:
        """Flat if there is one value per row."""
        if base_margin is None and rounds is None:
            rows, names = as_plain_rows(X)
            values = _core.predict_directly(self._scored, rows, output, self._thread_count, names)
            if values is not None:
                return values
        data = self._as_dataset(X, base_margin)
        margins, first, pieces = self._offsets(data, base_margin), 0, []
        for batch in data._features.batches():
            own, rows = margins, batch.shape[0]
            if isinstance(margins, np.ndarray) and rows < data.num_row():
                own = margins.reshape(data.num_row(), -1)[first : first + rows].ravel()
            pieces.append(self._request_for(batch, own, rounds).predict(output))
            first += rows
        return squeezed(pieces[0] if len(pieces) == 1 else np.concatenate(pieces))

    def _shapley(
        self, X: Any, background: Any, interactions: bool, base_margin: Any, rounds: Rounds
    ) -> tuple[Floats, Floats | None]:
        """In XGBoost's strict shapes."""
        model = self._compiled
        if background is not None:
            background = self._as_dataset(background, None)._features.table(
                model.feature_names, self._parses_text
            )
        values, squares = self._request(X, base_margin, rounds).explain(background, interactions)
        shape = (-1, model.outputs, model.features + 1)
        return values.reshape(shape), None if squares is None else squares.reshape(*shape, shape[2])

    def _as_dataset(self, X: Any, base_margin: Any, *labels: Any) -> Dataset:
        """Those of `labels` that name a column keep it, but not as a feature."""
        if isinstance(X, Dataset):
            return X
        names, renames = self._compiled.feature_names, self._renames()
        given = offset_columns(self._compiled.attributes) if base_margin is None else base_margin
        offsets = given[: self._compiled.outputs] if isinstance(given, list | tuple) else [given]
        others = [name for name in (*offsets, *labels) if isinstance(name, str)]
        data = Dataset(
            as_frame(X, names and [*(renames or names), *others]),
            base_margin=base_margin if isinstance(base_margin, str) else None,
            _exclude=labels,
        )
        data._features.rename(renames)
        return data

    def _offsets(self, data: Dataset, base_margin: Any) -> Floats | float | None:
        if base_margin is None:
            return data._margins(self._compiled.attributes)
        given = _vectors.resolve(data._features.frame, base_margin, "base_margin")
        return _vectors.margins(given, data.num_row())

    def _request(self, X: Any, base_margin: Any, rounds: Rounds) -> _core.Request:
        data = self._as_dataset(X, base_margin)
        return self._request_for(data._features, self._offsets(data, base_margin), rounds)

    def _request_for(
        self, features: Features, margins: Floats | float | None, rounds: Rounds
    ) -> _core.Request:
        table = features.table(self._compiled.feature_names, self._parses_text)
        return _core.Request(
            self._scored, table, self._checked(rounds), margins, self._thread_count
        )


def squeezed(values: Floats) -> Floats:
    return values if values.shape[1] > 1 else values.reshape(-1)
