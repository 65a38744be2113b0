"""Random forests against a walk in Python. Few rows are walked and many are swept."""

import operator

import numpy as np
import pytest
from classical_models import lone, tensor
from small_models import assert_gives, outputs_of

COMPARISONS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
MEMBER = len(COMPARISONS)
AGGREGATES = [np.mean, np.sum, np.min, np.max]
# float32 holds neither 0.1, nor 1e-60, nor 1e60.
NUMBERS = [-np.inf, -1e60, -2, -1e-45, -1e-60, -0.0, 0, 1e-60, 1e-45, 0.1, 1, 2, 1e60, np.inf]


class Forest:
    """A tree is a branch's number, or a leaf's in a list. Weights are whole, so sums are exact."""

    def __init__(self, trees, branches, features=4, targets=1, shares=False):
        self.random = np.random.default_rng(0)
        self.features, self.targets, self.shares = features, targets, shares
        self.branches, self.leaves = [], []
        self.roots = [self.grow(branches) for _ in range(trees)]

    def grow(self, size):
        draw = self.random
        if self.shares and self.branches and size < 2 and draw.random() < 0.3:
            return int(draw.integers(len(self.branches)))
        if size == 0:
            self.leaves.append((int(draw.integers(self.targets)), int(draw.integers(-3, 9))))
            return [len(self.leaves) - 1]
        left = int(draw.integers(size))
        self.branches.append(
            {
                "true": self.grow(left),
                "false": self.grow(size - 1 - left),
                "mode": int(draw.integers(MEMBER + 1)),
                "feature": int(draw.integers(self.features)),
                "split": draw.choice([*NUMBERS, np.nan]),
                "members": draw.choice(NUMBERS, draw.integers(8)).tolist(),
                "missing": int(draw.integers(2)),
            }
        )
        return len(self.branches) - 1

    def samples(self, rows, dtype):
        with np.errstate(over="ignore"):
            numbers = np.array([*NUMBERS, np.nan, -np.nan, 0.5]).astype(dtype)
        return self.random.choice(numbers, (rows, self.features))

    def vote(self, at, row):
        while not isinstance(at, list):
            branch = self.branches[at]
            x = row[branch["feature"]]
            if np.isnan(x):
                holds = branch["missing"]
            elif branch["mode"] == MEMBER:
                holds = x in branch["members"]
            else:
                holds = COMPARISONS[branch["mode"]](x, branch["split"])
            at = branch["true" if holds else "false"]
        return self.leaves[at[0]]

    def scores(self, x, aggregate):
        y = np.zeros((len(x), self.targets))
        for scores, row in zip(y, x.tolist(), strict=True):
            votes = [self.vote(root, row) for root in self.roots]
            for target in {target for target, _ in votes}:
                weights = [weight for voted, weight in votes if voted == target]
                padding = [0] * (len(votes) - len(weights)) if aggregate == 0 else []
                scores[target] = AGGREGATES[aggregate](weights + padding)
        return y.astype(x.dtype)

    def model(self, x, aggregate):
        def each(name):
            return [branch[name] for branch in self.branches]

        sets = [[*b["members"], np.nan] for b in self.branches if b["mode"] == MEMBER]
        attributes = {
            "n_targets": self.targets,
            "aggregate_function": aggregate,
            "tree_roots": self.roots,
            "nodes_modes": tensor(each("mode"), np.uint8),
            "nodes_featureids": each("feature"),
            "nodes_splits": tensor(each("split")),
            "nodes_missing_value_tracks_true": each("missing"),
            "membership_values": tensor([number for members in sets for number in members]),
            "leaf_targetids": [target for target, _ in self.leaves],
            "leaf_weights": tensor([weight for _, weight in self.leaves]),
        }
        for side in ("true", "false"):
            attributes[f"nodes_{side}nodeids"] = [int(np.ravel(at)[0]) for at in each(side)]
            attributes[f"nodes_{side}leafs"] = [int(isinstance(at, list)) for at in each(side)]
        return lone("TreeEnsemble", x, version=5, shape=["n", self.features], **attributes)


FORESTS = {
    "small": {"trees": 35, "branches": 9},
    "targets": {"trees": 19, "branches": 6, "targets": 5},
    "deep": {"trees": 3, "branches": 900, "targets": 2},
    "shared": {"trees": 20, "branches": 9, "shares": True},
    "wide": {"trees": 2, "branches": 9, "features": 300},
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "aggregate"), [*((name, 1) for name in FORESTS), *(("targets", i) for i in (0, 2, 3))]
)
def test_every_mode_holds_on_any_number_of_rows(onnxrun, tmp_path, name, aggregate, dtype):
    forest = Forest(**FORESTS[name])
    x = forest.samples(259, dtype)
    y = forest.scores(x, aggregate)
    batches = [({"x": x[:rows]}, [y[:rows]]) for rows in (259, 1, 17, 100)]
    assert_gives(onnxrun, tmp_path, forest.model(x, aggregate), *batches)


@pytest.mark.parametrize("isa", ["auto", "plain", "reference"])
def test_each_back_end_finds_the_same_leaves(onnxrun, tmp_path, isa):
    forest = Forest(trees=40, branches=3)
    x = forest.samples(300, np.float32)
    found = outputs_of(onnxrun, tmp_path, forest.model(x, 1), {"x": x}, "--isa", isa)
    np.testing.assert_array_equal(found["y"], forest.scores(x, 1))
