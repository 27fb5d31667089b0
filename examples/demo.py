"""Predicts the progress of diabetes from a Polars frame with strings and nulls.

The data ships with scikit-learn: 442 patients, from Efron, Hastie, Johnstone and Tibshirani (2004),
"Least Angle Regression".
"""

import tempfile
from pathlib import Path

import glasswood as gw
import numpy as np
import polars as pl
from sklearn.datasets import load_diabetes

diabetes = load_diabetes(scaled=False)
patients = (
    pl.DataFrame(diabetes.data, schema=diabetes.feature_names)
    .with_columns(
        pl.format("group {}", pl.col("sex").cast(pl.Int8)).alias("sex"),
        # The source is complete, so hide every tenth blood pressure.
        bp=pl.when(pl.int_range(pl.len()) % 10 > 0).then("bp"),
        progress=diabetes.target,
    )
    .sample(fraction=1, shuffle=True, seed=0)
)
train, valid, test = patients[:280], patients[280:360], patients[360:]
print(train.select("age", "sex", "bmi", "bp", "s5", "progress").head())

model = gw.BoostedTreesRegressor(
    n_estimators=1000, learning_rate=0.05, max_depth=2, subsample=0.7, early_stopping_rounds=30
)
model.fit(train, "progress", eval_set=[(valid, "progress")], verbose=25)
print(f"\nStopped early; the model keeps rounds 0 to {model.best_iteration}.")
print(f"R² on {len(test)} unseen patients: {model.score(test, test['progress']):.2f}")
ranked = sorted(zip(model.feature_importances_, model.feature_names_in_, strict=True), reverse=True)
print("Most gain per split:", ", ".join(f"{name} ({share:.0%})" for share, name in ranked[:3]))

print("\nWhy the first two of them get their predictions:")
print(model.explain(test[:2]).top(3))

with tempfile.TemporaryDirectory() as folder:
    model.save(Path(folder) / "model.json")
    reloaded = gw.load(Path(folder) / "model.json")
same = np.array_equal(reloaded.predict(test.select(test.columns[::-1])), model.predict(test))
print(f"Saved, reloaded and given the columns backwards, it predicts the same: {same}")

glass = gw.ExplainableBoostingRegressor(monotone_constraints={"bmi": 1})
glass.fit(pl.concat([train, valid]), "progress")
print(f"\nAn Explainable Boosting Machine has R² {glass.score(test, 'progress'):.2f}. Top terms:")
terms = pl.DataFrame({"term": glass.term_names_, "importance": glass.term_importances()})
print(terms.top_k(4, by="importance"))
margin, deviation = glass.predict_with_uncertainty(test)[0]
print(f"It gives the first unseen patient {margin:.0f}, and its bags differ by ±{deviation:.0f}.")

path = gw.report([model, glass], test, "progress", "report.html", title="Progress of diabetes")
print(f"\nOpen {path.resolve()} to compare the two.")
