"""Fits a forest to timing tables. Only this needs scikit-learn."""

import importlib.util
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from passsearch.errors import PassSearchError
from passsearch.model.features import ANALYTICAL, is_raw
from passsearch.model.forest import LEAF, Forest, Tree, as_table
from passsearch.model.training_set import TimingTable

_TREES, _ROWS_PER_TREE, _ROWS_PER_LEAF, _FEATURES_PER_SPLIT = 60, 3000, 4, 0.3
# What some kernels teach holds only in part for another.
_TRUST = 0.6


def require_scikit_learn() -> None:
    if not importlib.util.find_spec("sklearn"):
        raise PassSearchError("training needs scikit-learn. Install it, or passsearch with its extra `train`.")


def train(gpu: str, tables: Sequence[TimingTable], seed: int = 0, is_hybrid: bool = True) -> Forest:
    """A forest that is not hybrid is for comparison: it sees only raw features, and its sums are the whole score."""
    from sklearn.ensemble import ExtraTreesRegressor

    names = sorted({name for table in tables for name in table.columns if is_hybrid or is_raw(name)})
    of_kernel = Counter(table.kernel for table in tables)
    rows, targets, weights = [], [], []
    for table in tables:
        times = np.array(table.microseconds)
        # Only the order of a kernel's candidates matters, and most of all among the fast ones.
        weight = (times.min() / times) ** 2
        target = np.log(times / table.columns[ANALYTICAL] if is_hybrid else times)
        rows.append(as_table(table.candidates, names))
        targets.append(target - np.average(target, weights=weight))
        weights.append(weight / weight.sum() / of_kernel[table.kernel] ** 0.5)
    regressor = ExtraTreesRegressor(
        _TREES,
        min_samples_leaf=_ROWS_PER_LEAF,
        max_features=_FEATURES_PER_SPLIT,
        bootstrap=True,
        max_samples=min(_ROWS_PER_TREE, sum(map(len, rows))),
        random_state=seed,
    )
    regressor.fit(np.vstack(rows), np.concatenate(targets), sample_weight=np.concatenate(weights))
    return Forest(gpu=gpu, features=tuple(names), trees=tuple(_as_data(tree.tree_) for tree in regressor.estimators_))


def _as_data(fitted: Any) -> Tree:
    """scikit-learn numbers the nodes in preorder too."""
    is_leaf = fitted.children_left < 0
    values = np.where(is_leaf, _TRUST * fitted.value[:, 0, 0] / _TREES, fitted.threshold)
    return Tree(
        feature=np.where(is_leaf, LEAF, fitted.feature).tolist(),
        value=tuple(float(f"{value:.5g}") for value in values.tolist()),
        right=np.where(is_leaf, 0, fitted.children_right).tolist(),
    )
