"""Fits on worker processes, which must give the model of one machine to the bit."""

import os
import time

import dask.array as da
import dask.dataframe as dd
import distributed
import glasswood as gw
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from glasswood import dask

SAMPLED = {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bynode": 0.8, "seed": 3}


def started(workers):
    return distributed.Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def cluster():
    with started(3) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(3, timeout=60)
    return cluster


def spread(client, collection, workers=3):
    """With its partitions dealt out over so many workers."""
    addresses, is_array = sorted(client.nthreads())[:workers], hasattr(collection, "chunks")
    pieces = collection.to_delayed().ravel() if is_array else collection.to_delayed()
    futures = [
        client.submit(
            lambda own: own,
            piece.compute(scheduler="sync"),
            pure=False,
            workers=[addresses[at % workers]],
            allow_other_workers=True,
        )
        for at, piece in enumerate(pieces)
    ]
    distributed.wait(futures)
    if not is_array:
        return dd.from_delayed(futures, collection._meta, verify_meta=False)
    shapes = [(rows, *collection.shape[1:]) for rows in collection.chunks[0]]
    return da.concatenate(
        [da.from_delayed(*own, float) for own in zip(futures, shapes, strict=True)]
    )


def saved(model):
    return model._forest.to_json()


@pytest.fixture
def tall(rng):
    """More rows than cuts are sampled from."""
    X = rng.normal(size=(50_000, 6))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


class Ranks(gw.callbacks.TrainingCallback):
    def __init__(self, folder):
        self.folder = folder

    def before_training(self, model):
        (self.folder / str(os.getpid())).touch()
        return model


@pytest.mark.parametrize(
    ("workers", "chunks"), [(1, 20_000), (2, 7001), (3, (1, 0, 30_000, 19_998, 1))]
)
def test_the_model_is_that_of_one_machine(client, tall, workers, chunks, tmp_path):
    X, y = tall
    rows = spread(client, da.from_array(X, (chunks, -1)), workers)
    model = dask.train(
        client, SAMPLED, rows, da.from_array(y, 9000), 5, callbacks=[Ranks(tmp_path)]
    )
    assert saved(model) == saved(gw.train(SAMPLED, gw.Dataset(X, y), 5))
    assert len(list(tmp_path.iterdir())) == workers


def test_frames_with_weights_categories_and_early_stopping(client, loans, capsys):
    frame = loans.to_pandas().sort_values("region").reset_index(drop=True)
    frame = frame.assign(
        defaulted=frame.defaulted == "yes", weight=frame.age % 3, offset=frame.age / 99
    )
    valid, frame = frame[::5], frame.drop(index=frame.index[::5])
    params = SAMPLED | {"objective": "binary:logistic", "eval_metric": ["auc", "logloss"]}
    columns, logs = {"weight": "weight", "base_margin": "offset"}, ({}, {})
    X = spread(client, dd.from_pandas(frame, 5))
    evals = [((X, "defaulted"), "train"), (dd.from_pandas(valid, 1), "defaulted", "valid")]
    model = dask.train(
        client,
        params,
        X,
        "defaulted",
        99,
        evals=evals,
        early_stopping_rounds=3,
        evals_result=logs[0],
        **columns,
    )
    printed = capsys.readouterr().out
    data, valid = (gw.Dataset(own, "defaulted", **columns) for own in (frame, valid))
    local = gw.train(
        params,
        data,
        99,
        [(data, "train"), (valid, "valid")],
        early_stopping_rounds=3,
        evals_result=logs[1],
    )
    assert (saved(model), logs[0], printed) == (saved(local), logs[1], capsys.readouterr().out)
    assert model.best_iteration < 90


def test_classes_that_only_one_worker_has_and_a_continued_fit(client, matrix):
    X, y = matrix[0], np.arange(600) // 200
    params, rows = {"objective": "multi:softprob"}, spread(client, da.from_array(X, (200, -1)))
    model = dask.train(client, params, rows.rechunk((200, 2)), y, 2, weight=y + 0.5)
    model = dask.train(client, {}, rows, y, 2, weight=y + 0.5, xgb_model=model)
    assert saved(model) == saved(gw.train(params, gw.Dataset(X, y, weight=y + 0.5), 4))


def test_labels_stay_with_their_rows_through_a_shuffle(client, rng):
    frame = pd.DataFrame(
        {"x": (x := rng.normal(size=4000)), "y": x, "key": rng.integers(99, size=4000)}
    )
    shuffled = dd.from_pandas(frame, 8).shuffle("key")
    model = dask.train(client, {"eta": 1}, shuffled[["x"]], shuffled.y, 5)
    assert np.corrcoef(model.predict(frame), x)[0, 1] > 0.99


class Fatal(gw.callbacks.TrainingCallback):
    """Ends a worker's process before a round, once. Notes the rounds that workers begin."""

    def __init__(self, address, epoch, folder):
        self.address, self.epoch, self.folder = address, epoch, folder

    def before_iteration(self, model, epoch, evals_log):
        if (distributed.get_worker().address, epoch) == (self.address, self.epoch):
            (self.folder / "ended").touch()
            os._exit(1)
        if (self.folder / "ended").exists():
            (self.folder / str(epoch)).touch()
        return False


@pytest.mark.parametrize("victim", [0, 2])
def test_a_fit_resumes_when_a_worker_dies(client, tall, victim, tmp_path):
    X, y = tall
    rows, logs = spread(client, da.from_array(X, (9000, -1))), ({}, {})
    rates = gw.callbacks.LearningRateScheduler(np.linspace(0.5, 0.1, 9))
    fatal, options = (
        Fatal(sorted(client.nthreads())[victim], 5, tmp_path),
        {"verbose_eval": False, "early_stopping_rounds": 3},
    )
    model = dask.train(
        client,
        SAMPLED,
        rows,
        y,
        9,
        evals=[(rows, y, "own")],
        evals_result=logs[0],
        callbacks=[fatal, rates],
        **options,
    )
    data = gw.Dataset(X, y)
    local = gw.train(
        SAMPLED, data, 9, [(data, "own")], evals_result=logs[1], callbacks=[rates], **options
    )
    assert (saved(model), logs[0]) == (saved(local), logs[1])
    assert {path.name for path in tmp_path.iterdir()} - {"4"} == {"ended", "5", "6", "7", "8"}


def test_rows_lost_for_good_leave_the_last_rounds_model(client, matrix, tmp_path):
    X, y = matrix
    addresses = sorted(client.nthreads())
    held = [
        client.scatter(own, workers=[address])
        for own, address in zip(np.split(X, 3), addresses, strict=True)
    ]
    rows = da.concatenate([da.from_delayed(own, (200, 5), float) for own in held])
    with pytest.raises(gw.ClusterError, match="cannot compute the rows") as caught:
        dask.train(client, SAMPLED, rows, y, 9, callbacks=[Fatal(addresses[1], 4, tmp_path)])
    rounds = caught.value.model.num_boosted_rounds()
    assert rounds in (3, 4)  # The worker may die with its last message unsent.
    assert saved(caught.value.model) == saved(gw.train(SAMPLED, gw.Dataset(X, y), rounds))


def test_one_workers_error_ends_the_fit_everywhere(client, matrix):
    X, y = spread(client, da.from_array(matrix[0], (200, -1))), matrix[1]
    with pytest.raises(gw.DataError, match="is NaN or null"):
        dask.train(client, {}, X, np.r_[y[:-1], np.nan])
    with pytest.raises(gw.ParameterError, match="tree_method exact is not supported"):
        dask.train(client, {"tree_method": "exact"}, X, y)
    with pytest.raises(gw.DataError, match="label has 599 rows, but X has 600"):
        dask.train(client, {}, X, y[1:])

    def is_busy(dask_worker):
        return bool(dask_worker.state.all_running_tasks or dask._line._LINES)

    deadline = time.monotonic() + 60
    while any(client.run(is_busy).values()):
        assert time.monotonic() < deadline


def test_ebm_bags_are_spread(client, loans, tmp_path):
    frame, options = loans.to_pandas(), {"outer_bags": 19, "max_rounds": 30, "interactions": 2}
    model = gw.ExplainableBoostingClassifier(**options, callbacks=[Ranks(tmp_path)])
    X = dd.from_pandas(frame, 4)
    assert (
        dask.fit_ebm(client, model, X, "defaulted", "age", eval_set=[(frame[:300], "defaulted")])
        is model
    )
    local = gw.ExplainableBoostingClassifier(**options).fit(
        frame, "defaulted", "age", eval_set=[(frame[:300], "defaulted")]
    )
    assert (model._current().to_json(), model.evals_result_) == (
        local._current().to_json(),
        local.evals_result_,
    )
    assert len(list(tmp_path.iterdir())) == 3


def test_an_ebm_starts_again_when_a_worker_dies(client, matrix, tmp_path):
    options = {"outer_bags": 24, "max_rounds": 30, "interactions": 0}
    model = gw.ExplainableBoostingRegressor(
        **options, callbacks=[Fatal(min(client.nthreads()), 1, tmp_path)]
    )
    dask.fit_ebm(client, model, *matrix)
    local = gw.ExplainableBoostingRegressor(**options).fit(*matrix)
    assert (tmp_path / "ended").exists()
    assert model._current().to_json() == local._current().to_json()


def test_scoring_arrays(client, family, matrix):
    X, y = matrix
    model, rows = (
        family.classifier().fit(X, np.array(["a", "b", "c"])[np.digitize(y, [0, 1])]),
        da.from_array(X, (250, 2)),
    )
    np.testing.assert_array_equal(dask.predict(client, model, rows).compute(), model.predict(X))
    chances = dask.predict(client, model, rows[rows[:, 0] > 9], method="predict_proba")
    np.testing.assert_array_equal(chances.compute(), model.predict_proba(X[X[:, 0] > 9]))
    why, values = model.explain(X), dask.explain(client, model, rows).compute()
    np.testing.assert_array_equal(
        values, np.concatenate([why.values, why.base_values[:, np.newaxis]], 1)
    )
    np.testing.assert_array_equal(
        dask.explain(client, model, rows, output="b").compute(), values[..., 1]
    )
    model = family.regressor().fit(X, y, base_margin=y / 2)
    scores = dask.predict(client, model, rows, base_margin=da.from_array(y / 2, 99))
    np.testing.assert_array_equal(scores.compute(), model.predict(X, base_margin=y / 2))


def test_scoring_frames(client, family, loans):
    frame = loans.to_pandas().set_axis(np.arange(len(loans)) // 2)
    model = family.classifier().fit(frame, "defaulted")
    X = dd.from_pandas(frame[frame.columns[::-1]], 3).astype({"region": "category"})
    assert (
        X.assign(score=dask.predict(client, model, X)).score.compute().tolist()
        == model.predict(frame).tolist()
    )
    chances = dask.predict(client, model, X, method="predict_proba").compute()
    pd.testing.assert_frame_equal(
        chances,
        pd.DataFrame(model.predict_proba(frame), frame.index, ["no", "yes"]),
        check_column_type=False,
    )
    why, values = model.explain(frame), dask.explain(client, model, X).compute()
    assert list(values) == ["income", "region", "age", "base_value"]
    np.testing.assert_array_equal(values, np.c_[why.values, why.base_values])
    with pytest.raises(gw.SchemaError, match="income"):
        dask.predict(client, model, X.drop(columns="income"))


def test_sparse_chunks(client, matrix):
    X = scipy.sparse.csr_matrix(np.where(matrix[0] < 25, 0, matrix[0]))
    model = dask.train(client, {}, da.from_array(X, (100, -1), asarray=False), matrix[1])
    assert saved(model) == saved(gw.train({}, gw.Dataset(X, matrix[1])))


def test_as_many_named_targets_as_a_worker_has_rows(client, matrix):
    frame = pd.DataFrame(matrix[0]).rename(columns=str).assign(y=matrix[1], z=-matrix[1])
    X = spread(client, dd.from_pandas(frame, 1).repartition(divisions=[0, 299, 598, 599]))
    assert saved(dask.train(client, {}, X, ["y", "z"])) == saved(
        gw.train({}, gw.Dataset(frame, ["y", "z"]))
    )


def test_workers_may_not_set_different_parameters(client, matrix):
    rates = gw.callbacks.LearningRateScheduler(lambda _: 1 / os.getpid())
    with pytest.raises(gw.ParameterError, match="parameters differ"):
        dask.train(
            client,
            {},
            spread(client, da.from_array(matrix[0], (200, -1))),
            matrix[1],
            callbacks=[rates],
        )


def test_a_stop_outlives_a_worker_that_dies_at_the_end(client, matrix):
    victim = min(client.nthreads())

    class Last(gw.callbacks.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            return epoch == 5

        def after_training(self, model):
            if distributed.get_worker().address == victim:
                os._exit(1)

    X = spread(client, da.from_array(matrix[0], (200, -1)))
    model = dask.train(client, {}, X, matrix[1], 30, callbacks=[Last()])
    assert saved(model) == saved(gw.train({}, gw.Dataset(*matrix), 6))
