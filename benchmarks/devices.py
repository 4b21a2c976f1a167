"""Models for a Cortex-M0 against an integer MLP and a forest, linked and emulated.

The peers do not change with our code, so they are stored apart. `boards.py` lists the tools.
"""

import time
import warnings
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

import device_peers
import numpy as np
from boards import added_flash, on_arm, on_avr
from protocol import (
    QUICK_SEED,
    RESULTS,
    Split,
    Store,
    chosen_sets,
    error_ratio,
    geometric_mean,
    parser,
    print_table,
    raw_split_of,
)
from small_models import SETS

from codesearch import ECOCSearch
from codesearch.exporting.exporter import raw_features
from codesearch.exporting.integer_header import DeviceExporter
from codesearch.exporting.running import c_runner
from codesearch.training.device import method

PEERS = Path(__file__).parent / "peers" / "devices.jsonl"
AVR_FLASH = 28_000  # bytes for the model and the rows that it is tried on


def measure(split: Split, device: str, kilobytes: int) -> dict:
    """The float model is the same network, just before any weight is rounded."""
    started, networks, start = time.process_time(), [], method.start_rounding

    def keeping(network, n_bits):
        networks[:] = [deepcopy(network)]
        start(network, n_bits)

    with patch.object(method, "start_rounding", keeping):
        search = ECOCSearch(device=device, max_size=1024 * kilobytes).fit(split.X, split.y)
    seconds, model, labels = time.process_time() - started, search.model_, search.classes_
    program = DeviceExporter(model)
    features = search.integer_features(split.X_test)
    header, (classes, shares) = program.header("model"), search.predict_integers(features)
    in_floats = networks[0].scores(
        (model.scorer.integers.curves.places(features) / 256).astype("f4")
    )
    rows = raw_features(model.preprocessor, split.X_test) if device == "cortex-m4" else features
    with c_runner(header.encode(), "model", is_integer=rows is features) as run:
        on_host = run(rows)
    if device == "avr":
        board = on_avr(
            header, rows[: min(300, (AVR_FLASH - program.size) // rows[0].nbytes)], len(labels)
        )
    else:
        board = on_arm(header, device, rows, len(labels), n_counted=3)
    answers = [
        (on_host[0], np.rint(255 * on_host[1])),
        (board.classes, np.rint(board.shares * (1 if rows is features else 255))),
    ]
    return {
        "n_wrong": int((labels[classes] != split.y_test).sum()),
        "n_wrong_in_floats": int((labels[in_floats.argmax(axis=0)] != split.y_test).sum()),
        "n_rows": [len(own) for own, _ in answers],
        "n_unequal": [
            int(((own != classes[: len(own)]) | (found != shares[: len(own)]).any(axis=1)).sum())
            for own, found in answers
        ],
        "flash": [added_flash(header, device), program.size],
        "instructions": [round(board.work), program.footprint.instructions],
        "check": [search.comparison_[0][key] for key in ("check_score", "check_score_se")],
        "shape": search.best_code_ + ", four bits" * model.scorer.integers.is_packed,
        "seconds": round(seconds, 1),
    }


def is_honest(run: dict) -> bool:
    """The test rows are a sample too."""
    (reported, spread), error = run["check"], run["n_wrong"] / run["n_rows"][0]
    return abs(error - reported) <= 2 * (spread**2 + error * (1 - error) / run["n_rows"][0]) ** 0.5


def against_peers(splits: list[Split], sizes: list[int], runs: dict) -> None:
    peers, lines, ratios = Store(PEERS), [], {size: [] for size in sizes}
    for split in splits:
        lines.append([split.name])
        for size in sizes:
            for kind in ("mlp", "forest"):
                if (key := f"{kind}/{split.key}/{size}") not in peers.results:
                    peers.put(key, getattr(device_peers, kind)(split, 1024 * size))
            own = runs[split.key, size]
            mlp, forest = (
                peers.results[f"{kind}/{split.key}/{size}"] for kind in ("mlp", "forest")
            )
            counts = own["n_wrong"], min(mlp["n_wrong"], forest["n_wrong"])
            lines[-1].append(", ".join(f"{100 * n / len(split.y_test):.1f}" for n in counts))
            ratios[size].append(
                (error_ratio(*counts), own["instructions"][0] / mlp["instructions"], own["seconds"])
            )
    errors, work, seconds = np.array(list(ratios.values())).transpose(2, 0, 1)
    lines.append(["errors", *map(geometric_mean, errors)])
    lines.append(
        ["instructions", *(f"{geometric_mean(one):.2f}, at most {max(one):.2f}" for one in work)]
    )
    lines.append(["seconds, median", *np.median(seconds, axis=1).tolist()])
    print_table(["set", *(f"{size}KB" for size in sizes)], lines)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--device", default="cortex-m0")
    options.add_argument("--sizes", type=int, nargs="+", default=[2, 4, 8, 16], help="in KB")
    options.add_argument("--seed", type=int, default=QUICK_SEED)
    options.add_argument("--results", type=Path, default=RESULTS / "devices.jsonl")
    given, runs = options.parse_args(), {}
    store = Store(given.results)
    warnings.simplefilter("ignore")
    splits = [raw_split_of(given.data, name, given.seed) for name in chosen_sets(given, SETS)]
    for split in splits:
        for size in given.sizes:
            if (key := f"{given.device}/{split.key}/{size}") not in store.results:
                store.put(key, measure(split, given.device, size))
            runs[split.key, size] = store.results[key]
    if given.device == "cortex-m0":
        against_peers(splits, given.sizes, runs)
    every = list(runs.values())
    print("Rows on the host and the board:", np.sum([one["n_rows"] for one in every], axis=0))
    print("Of those, unequal:", np.sum([one["n_unequal"] for one in every], axis=0))
    print("Over the limit:", sum(one["flash"][0] > 1024 * size for (_, size), one in runs.items()))
    for key in ("flash", "instructions"):
        shares = [one[key][0] / one[key][1] for one in every]
        print(f"Measured {key} over the stated: {min(shares):.3f} to {max(shares):.3f}")
    gaps = [100 * (one["n_wrong"] - one["n_wrong_in_floats"]) / one["n_rows"][0] for one in every]
    print(f"Integers less floats: {np.mean(gaps):+.2f}, from {min(gaps):+.2f} to {max(gaps):+.2f}")
    print(f"As reported, within two standard errors: {sum(map(is_honest, every))} of {len(every)}")


if __name__ == "__main__":
    main()
