"""The rivals on a Cortex-M0, each filling the flash: an integer MLP, and emlearn's forest."""

import warnings
from itertools import count

import numpy as np
from boards import added_flash, on_arm
from protocol import Split
from small_peers import FORESTS, best_of, mlps, unfitted_forest

M0, UNIT = "cortex-m0", 1024  # An activation of 1 is so many steps.
MLP = """#include <stdint.h>
static const char *const model_labels[1];
{tables}
static int model_predict(const int16_t *features, uint8_t *unused)
{{
    int16_t inputs[{d}], hidden[{h}];
    int32_t top = INT32_MIN;
    int best = 0;
    for (int i = 0; i < {d}; i++) inputs[i] = (features[i] - means[i]) * factors[i] >> 12;
    for (int j = 0; j < {h}; j++) {{
        int32_t sum = b1[j] * {up1};
        for (int i = 0; i < {d}; i++) sum += w1[j * {d} + i] * inputs[i];
        sum = sum < 0 ? 0 : sum >> {shift};
        hidden[j] = sum > 32767 ? 32767 : sum;
    }}
    for (int c = 0; c < {k}; c++) {{
        int32_t sum = b2[c] * {up2};
        for (int j = 0; j < {h}; j++) sum += w2[c * {h} + j] * hidden[j];
        if (sum > top) top = sum, best = c;
    }}
    return best;
}}
"""
FOREST = """
static const char *const model_labels[1];
#define model_predict(features, unused) forest_predict(features, {d})
"""


def integer_rows(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's training range fills half of an int16."""
    middle, span = (split.X.max(0) + split.X.min(0)) / 2, np.ptp(split.X, axis=0).clip(1e-9)
    parts = ((part - middle) / span * 30_000 for part in (split.X, split.X_test))
    return tuple(np.rint(one).clip(-32_767, 32_767).astype(np.int16) for one in parts)


def mlp(split: Split, flash: int) -> dict:
    """Byte weights with a scale for each layer, 16-bit activations, and a tuned penalty."""
    (X, X_test), (labels, y) = integer_rows(split), np.unique(split.y, return_inverse=True)
    d, k, means = X.shape[1], len(labels), X.mean(axis=0).round()
    factors = np.rint(4096 * UNIT / X.std(axis=0).clip(1000))

    def header(weights: list, biases: list) -> str:
        scales = [127 / np.abs(one).max() for one in weights]
        shift = int(np.ceil(np.log2(scales[0])))
        sums = [biases[0] * UNIT * scales[0], biases[1] * UNIT * scales[0] / 2**shift * scales[1]]
        ups = [int(np.abs(one).max() // 32_767) + 1 for one in sums]
        tables = {"int16_t means": means, "int16_t factors": factors}
        for at in (0, 1):
            tables[f"int8_t w{at + 1}"] = weights[at].T * scales[at]
            tables[f"int16_t b{at + 1}"] = sums[at] / ups[at]
        lines = (
            f"static const {name}[] = {{{str(np.rint(own).astype(int).ravel().tolist())[1:-1]}}};"
            for name, own in tables.items()
        )
        sizes = {"d": d, "h": len(biases[0]), "k": k, "shift": shift, "up1": ups[0], "up2": ups[1]}
        return MLP.format(tables="\n".join(lines), **sizes)

    normal = np.random.default_rng(0).normal
    code = added_flash(
        header([normal(size=(d, 20)), normal(size=(20, k))], [normal(size=20), normal(size=k)]), M0
    )
    n_hidden = 20 + (flash - code - 16) // (d + k + 2)
    with warnings.catch_warnings(action="ignore"):
        fitted = best_of(mlps(n_hidden), ((X - means) * factors / 4096 / UNIT).astype("f4"), y)
    return _figures(header(fitted.coefs_, fitted.intercepts_), X_test, labels, split)


def forest(split: Split, flash: int) -> dict:
    """As inline C, which needs no floats. Its leaves are cut back until it fits."""
    with np.errstate():  # Its import makes every underflow an error.
        import emlearn

    (X, X_test), (labels, y) = integer_rows(split), np.unique(split.y, return_inverse=True)
    models = [
        unfitted_forest(n_trees, share, flash // 12 // n_trees)
        for n_trees, share in FORESTS
        if 60 * n_trees < flash
    ]
    fitted = best_of(models, X, y)
    for attempt in count():
        source = emlearn.convert(fitted, method="inline", dtype="int16_t").save(
            name="forest", inference=["inline"]
        )
        header = source.replace("<eml_trees.h>", "<stdint.h>") + FOREST.format(d=X.shape[1])
        share = flash / added_flash(header, M0)
        if share >= 1 and attempt:
            return _figures(header, X_test, labels, split)
        fitted.set_params(max_leaf_nodes=max(2, int(fitted.max_leaf_nodes * share * 0.99))).fit(
            X, y
        )
    raise AssertionError


def _figures(header: str, X_test: np.ndarray, labels: np.ndarray, split: Split) -> dict:
    run = on_arm(header, M0, X_test, 0, n_counted=3)
    n_wrong = int((labels[run.classes] != split.y_test).sum())
    return {"n_wrong": n_wrong, "flash": added_flash(header, M0), "instructions": round(run.work)}
