"""Properties over random schemas, nulls and chunkings."""

import datetime as dt
import itertools

import glasswood as gw
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

# Lengths on both sides of the twelve bytes that Arrow holds inline, with long shared prefixes.
WORDS = st.builds(
    str.__add__, st.sampled_from(["", "x" * 10, "é" * 20]), st.text("aé\0", max_size=3)
)
INSTANTS = st.integers(-(2**41), 2**41).map(
    lambda at: dt.datetime(1970, 1, 1) + dt.timedelta(milliseconds=at)
)
# For each type, its values and other types that hold them exactly.
TYPES = {
    pl.Float64: (st.floats(), []),
    pl.Float32: (st.floats(width=32), [pl.Float64]),
    pl.Int8: (st.integers(-5, 5), [pl.Int64, pl.Int128, pl.Float32, pl.Decimal(20, 10)]),
    pl.UInt64: (st.integers(0, 2**64 - 1), [pl.Int128]),
    pl.Decimal(12, 3): (st.decimals(-999, 999, places=3), [pl.Decimal(38, 25)]),
    pl.Boolean: (st.booleans(), [pl.UInt8]),
    pl.String: (WORDS, [pl.Categorical, pl.Enum]),
    pl.Date: (INSTANTS.map(dt.datetime.date), [pl.Datetime("ms")]),
    pl.Datetime("ms"): (INSTANTS, [pl.Datetime("ns"), pl.Datetime("us", "Asia/Tokyo")]),
    pl.Duration("ms"): (INSTANTS.map(lambda at: at - dt.datetime(1970, 1, 1)), [pl.Duration("ns")]),
    pl.Time: (st.times(), []),
    pl.Null: (st.none(), [pl.String, pl.Date]),
}
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@st.composite
def frames(draw):
    """Rows pick from a few values, so that frames are long enough for every way of scoring."""
    rows, columns = draw(st.sampled_from([1, 2, 30, 70, 600])), []
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    for at, dtype in enumerate(
        draw(st.lists(st.sampled_from(list(TYPES)), min_size=1, max_size=5))
    ):
        values = draw(st.lists(st.none() | TYPES[dtype][0], min_size=1, max_size=8))
        columns.append(
            pl.Series(f"c{at}", values, dtype).gather(rng.integers(len(values), size=rows))
        )
    return pl.DataFrame(columns)


def in_chunks(draw, series):
    """Each column gets its own borders, and starts in the middle of a byte of validity."""
    ends = sorted(draw(st.lists(st.integers(0, len(series)), max_size=4)))
    shifted = pl.concat([series.gather([0] * 3), series], rechunk=True)[3:]
    pieces = [shifted[start:end] for start, end in itertools.pairwise([0, *ends, len(series)])]
    return pl.concat(pieces, rechunk=False)


def retyped(draw, series):
    others = next(others for dtype, (_, others) in TYPES.items() if dtype == series.dtype)
    dtype = draw(st.sampled_from([series.dtype, *others]))
    if dtype is pl.Enum:
        dtype = pl.Enum(draw(st.permutations(sorted({*series.drop_nulls(), "unused"}))))
    return series.cast(dtype)


def labels(frame):
    return np.sin(np.arange(len(frame)))


@quick
@given(frames(), st.data())
def test_chunks_and_libraries_give_the_same_model(family, frame, data):
    expected = family.saved(family.regressor().fit(frame, labels(frame)))
    pieces = pl.DataFrame(in_chunks(data.draw, series) for series in frame)
    backed_by_arrow = pieces.to_pandas(use_pyarrow_extension_array=True)
    for other in (pieces, pieces.lazy(), pieces.to_arrow(), backed_by_arrow):
        assert family.saved(family.regressor().fit(other, labels(frame))) == expected


@quick
@given(frames(), st.data())
def test_order_types_and_batches_give_the_same_scores(family, frame, data):
    model = family.regressor().fit(frame[::2], labels(frame)[::2])
    expected = model.predict(frame)
    columns = [in_chunks(data.draw, retyped(data.draw, series)) for series in frame]
    other = pl.DataFrame(data.draw(st.permutations(columns))).with_columns(extra=[1])
    cut = data.draw(st.integers(0, len(frame)))
    streamed = other.lazy().select(model.expr()).collect(engine="streaming").to_series()
    halves = np.concatenate([model.predict(other[:cut]), model.predict(other[cut:])])
    for found in (model.predict(other), model.predict(frame.to_pandas()), streamed, halves):
        assert np.array_equal(found, expected)
    assert model.predict(other[-1:]) == expected[-1]
    why = model.explain(other)
    assert why.values.sum(axis=1) + why.base_values == pytest.approx(expected, abs=1e-9)
    assert why.top(9)["value"].null_count() == frame.fill_nan(None).null_count().sum_horizontal()[0]


@quick
@given(frames())
def test_a_saved_model_scores_the_same(family, tmp_path_factory, frame):
    model, path = family.classifier(), tmp_path_factory.getbasetemp() / "model.json"
    model.fit(frame, np.arange(len(frame)) % 3).save(path)
    assert np.array_equal(gw.load(path).predict_proba(frame), model.predict_proba(frame))
