"""The stated flash, RAM and time against linked and emulated programs, for untrained shapes.

With --fit it prints the figures for `devices/footprint.py`.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from boards import added_flash, on_arm, on_avr
from protocol import print_table
from scipy.optimize import nnls

from codesearch.core.names import AVR, DEVICES, WITH_FLOATS
from codesearch.data.preprocessing import Preprocessor
from codesearch.exporting.exporter import raw_features
from codesearch.exporting.integer_header import DeviceExporter
from codesearch.learners.views.view import StandardView
from codesearch.model.dense.columns import ColumnSet
from codesearch.model.device import footprint
from codesearch.model.device.scorer import DeviceScorer
from codesearch.model.model import Model
from codesearch.training.device import shapes
from codesearch.training.device.inputs import DeviceInputs
from codesearch.training.device.network import DeviceNetwork
from codesearch.training.device.quantising import quantised

FAMILIES = shapes.ONE_LAYER, shapes.TWO_LAYERS, shapes.RBF, shapes.LAPLACIAN


def random_program(device: str, seed: int) -> tuple[DeviceExporter, pd.DataFrame]:
    """With any mix of numbers and categories."""
    rng = np.random.default_rng(seed)
    n_numbers, n_categories = [(1, 0), (1, 0), (1, 1), (0, 1)][seed // 4 % 4] * rng.choice(
        [2, 5, 9, 40], 2
    )
    columns = [rng.choice(list("abcde"), 200) for _ in range(n_categories)]
    columns += [rng.normal(size=200) for _ in range(n_numbers)]
    X = pd.DataFrame({f"x{at}": own for at, own in enumerate(columns[:: rng.choice([1, -1])])})
    preprocessor, n_classes = Preprocessor(True).fit(X), rng.choice([2, 5, 10, 26])
    raw = preprocessor.unscaled().transform(X)
    inputs = DeviceInputs.of(device, preprocessor, preprocessor.transform(X), raw)
    shape = shapes.DeviceShape(
        FAMILIES[seed % 4], *map(int, (2 ** rng.integers(6), rng.choice([3, 12, 40, 70])))
    )
    if seed % 4 > 1 and seed % 3 == 0:
        shape = shapes.DeviceShape(shape.family, shape.n_pieces, 270)
    curves, levels = inputs.first_curves(shape.n_pieces)
    places = (curves.places(inputs.bank(curves, (), 0, 0).features(raw)) / 256).astype("f4")
    network = DeviceNetwork(
        levels, curves.sizes, shape.layers(curves.width, n_classes), n_classes, places, rng
    )
    network.parts[-1][:] = rng.normal(0, 10 ** rng.uniform(-0.5, 1), network.parts[-1].shape)
    bank = quantised(network, inputs, curves, places, rng.choice([4, 8]).item())
    scorer = DeviceScorer((ColumnSet(StandardView(), bank, np.arange(n_classes), None),), None)
    return DeviceExporter(Model(np.arange(n_classes), preprocessor.unscaled(), scorer)), X


def measure(device: str, seed: int) -> dict:
    program, X = random_program(device, seed)
    bank, labels, header = program.bank, program.model.labels, program.header("model")
    rows = features = bank.features(program.model.preprocessor.transform(X[:4]))
    if device == WITH_FLOATS:
        rows = raw_features(program.model.preprocessor, X[:4])
    run = (
        on_avr(header, rows, len(labels))
        if device == AVR
        else on_arm(header, device, rows, len(labels))
    )
    classes, shares = bank.answers(features)
    found = np.rint(255 * run.shares) if device == WITH_FLOATS else run.shares
    return {
        "program": program,
        "is_equal": bool((run.classes == classes).all() and (found == shares).all()),
        "flash": added_flash(header, device, *["-mfloat-abi=soft"] * (device == "cortex-m4")),
        "ram": run.stack,
        "instructions": run.work,
    }


def fitted(runs: list[dict]) -> None:
    """The code's bytes are raised until they cover every program."""
    banks = [(run["program"].bank, run["program"].model.labels) for run in runs]
    parts = pd.DataFrame([footprint.code_parts(bank) for bank, _ in banks]).fillna(0)
    code = np.array(
        [run["flash"] - footprint.data_bytes(*one) for run, one in zip(runs, banks, strict=True)]
    )
    sizes = nnls(parts.to_numpy(float), code)[0].round()
    print(
        dict(zip(parts, sizes.tolist(), strict=True)),
        "and at most",
        (code - parts @ sizes).max(),
        "more",
    )
    steps = pd.DataFrame([footprint.steps_of(bank) for bank, _ in banks]).fillna(0)
    work = np.array([run["instructions"] for run in runs])
    print(
        dict(
            zip(
                steps,
                nnls(steps.to_numpy() / work[:, None], work / work)[0].round(1).tolist(),
                strict=True,
            )
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 148])
    parser.add_argument("--fit", action="store_true")
    arguments, lines = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for device in DEVICES:
        runs = [measure(device, seed) for seed in range(*arguments.seeds)]
        if arguments.fit:
            fitted(runs)
        ratios = (
            [run[key] / getattr(run["program"].footprint, key) for run in runs]
            for key in ("flash", "ram", "instructions")
        )
        n_equal = sum(run["is_equal"] for run in runs)
        lines.append(
            [
                device,
                f"{n_equal} of {len(runs)}",
                *(f"{min(one):.3f} to {max(one):.3f}" for one in ratios),
            ]
        )
    print_table(["device", "equal", "flash over the stated", "RAM", "time"], lines)


if __name__ == "__main__":
    main()
