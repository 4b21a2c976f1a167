"""Small models against an MLP and a forest, and their exports against Python and the compiler.

The models are kept in --keep, so that a part can be run again alone. Every figure is stored, and
--stored prints the tables without any model. The size needs arm-none-eabi-gcc, and the speed an
idle machine.
"""

import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import protocol
import small_peers
from protocol import RESULTS, Split, Store, error_ratio, geometric_mean, print_table
from sklearn.svm import SVC
from tuned_peers import STORED, peer

import codesearch
from codesearch import HMLSVM, ECOCClassifier, ECOCSearch, KernelSVM, LinearSVM
from codesearch.exporting.kinds import DenseExporter
from codesearch.exporting.program import Program
from codesearch.exporting.running import agreement, c_runner, onnx_runner
from codesearch.model.dense.rounding import rounded
from codesearch.model.model import Model

SIZES = {"4KB": 4096, "16KB": 16384, "64KB": 65536}
SETS = (
    "glass",
    "vowel",
    "yeast",
    "segment",
    "satimage",
    "pendigits",
    "letter",
    "optdigits",
    "covertype",
    "avila",
    "ecoli",
    "obesity",
    "anuran",
    "dry_bean",
)
BUDGETS = ("cost", *SIZES)
FAR_LEARNERS = {
    "linear": LinearSVM(),
    "RBF": KernelSVM(C=10),
    "Laplacian": KernelSVM(kernel="laplacian", C=10),
    "HMLSVM": HMLSVM(n_trees=1),
}
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"]
USE = """#include "model.h"
const char *use(const float *x, float *p) { return model_labels[model_predict(x, p)]; }
"""
TIMER = """#include <stdio.h>
#include <time.h>
#include "model.h"
static float rows[N_ROWS][MODEL_N_FEATURES], shares[MODEL_N_CLASSES];
int main(void) {
    volatile float sum = 0;
    long calls = 0;
    if (!fread(rows, sizeof rows, 1, fopen("rows", "rb"))) return 1;
    const clock_t start = clock();
    while (clock() - start < CLOCKS_PER_SEC / 2)
        for (int i = 0; i < N_ROWS; i++, calls++) sum += model_predict(rows[i], shares) + shares[0];
    printf("%g", (double)(clock() - start) / CLOCKS_PER_SEC / calls);
}
"""


@dataclass
class Bench:
    splits: list[Split]
    budgets: list[str]
    keep: Path
    results: Store
    only_stored: bool

    def figures(self, key: str, measure: Callable[..., Any], *arguments: Any) -> Any:
        if not self.only_stored and (new := measure(*arguments)) != self.results.results.get(key):
            self.results.put(key, new)
        return self.results.results[key]

    def of_model(self, measure: Callable[[Split, Model], Any], split: Split, budget: str) -> Any:
        key = f"{measure.__name__}/{split.key}/{budget}"
        return self.figures(key, lambda: measure(split, self.model(split, budget)))

    def of_models(self, measure: Callable[[Split, Model], Any]) -> list[Any]:
        return [self.of_model(measure, split, one) for split in self.splits for one in self.budgets]

    def model(self, split: Split, budget: str) -> Model:
        """The cost is that of min(2k, ⌈10 log₂ k⌉) linear columns with a learned decoder."""
        folder = self.keep / f"{split.name}-{split.seed}-{budget}"
        if not (folder / "model.json").exists():
            k, d = split.n_classes, split.X.shape[1]
            cost = min(2 * k, math.ceil(10 * math.log2(k))) * (d + 2 * k)
            limit = {"max_cost": cost} if budget == "cost" else {"max_size": budget}
            started, search = time.process_time(), ECOCSearch(**limit).fit(split.X, split.y)
            run = {"seconds": round(time.process_time() - started, 1), "code": search.best_code_}
            self.results.put(f"run/{split.key}/{budget}", run)
            codesearch.save(search, folder)
        return codesearch.load(folder).model_

    def models(self) -> None:
        """Set by set, so that a run that is cut off leaves whole sets."""
        self.of_models(wrong)

    def errors(self) -> None:
        header = ["set", "ours %", "int8 %", "MLP %", "forest %", "ratio", "cost", "bytes"]
        changes = []
        for budget in self.budgets:
            lines = []
            for split in self.splits:
                own = self.of_model(wrong, split, budget)
                run = self.results.results[f"run/{split.key}/{budget}"]
                theirs = rivals(split, SIZES.get(budget), own["cost"])
                counts = [own["float"], own["int8"], *theirs]
                shares = [100 * count / len(split.y_test) for count in counts]
                changes.append(shares[1] - shares[0])
                lines.append(
                    [
                        split.name,
                        *[*shares, "-"][:4],
                        error_ratio(own["float"], min(theirs)),
                        own["cost"],
                        own["size"],
                        f"{run['code']}, {own['kind']}",
                        run["seconds"],
                    ]
                )
            ratio = geometric_mean(line[5] for line in lines)
            print(f"Within the {budget} budget: ratio {ratio:.2f}")
            print_table([*header, "model", "CPU s"], lines)
        print(
            f"int8 changes the mean test error by {np.mean(changes):+.2f} points, and one model's "
            f"by {min(changes):+.2f} to {max(changes):+.2f}.\n"
        )

    def agreement(self) -> None:
        cases = {"searched": self.of_models(agreed), "searched, int8": self.of_models(agreed_int8)}
        for name in FAR_LEARNERS:
            cases[f"{name}, near 10⁶"] = [
                self.figures(f"agreed_far/{split.key}/{name}", agreed_far, split, name)
                for split in self.splits
            ]
        lines = []
        for kind, results in cases.items():
            for form in ("C", "ONNX"):
                n_rows, n_others, gaps = zip(*(one[form] for one in results), strict=True)
                lines.append([kind, form, sum(n_rows), sum(n_others), max(gaps)])
        print_table(["models", "format", "rows", "other labels", "largest difference"], lines)

    def size(self) -> None:
        gaps = [
            stated / emitted - 1 for pairs in self.of_models(sizes) for stated, emitted in pairs
        ]
        print(f"Stated over emitted, {len(gaps)} models: {min(gaps):+.1%} to {max(gaps):+.1%}\n")

    def speed(self) -> None:
        lines = []
        for split in self.splits:
            budget, *own = self.figures(f"speed/{split.key}", self._timed, split)
            lines.append([split.name, budget, *own, own[-1] / own[-2]])
        header = ["set", "budget", "ours %", "SVC %", "ours µs", "SVC µs", "times faster"]
        print_table(header, lines)
        if even := [line[-1] for line in lines if line[2] <= line[3]]:
            print(f"On the {len(even)} sets with an error no higher: {geometric_mean(even):.1f}×")

    def _timed(self, split: Split) -> list[Any]:
        """Of the cheapest model that errs no more than the SVC, or else of the best."""
        import onnxruntime
        from skl2onnx import to_onnx

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # With the default shape, the graph has slow steps that the label does not need.
        svc = SVC(**peer(split, "rbf")["settings"], decision_function_shape="ovo")
        svc.fit(split.X, split.y)
        rows, theirs = split.X_test[:200].astype(np.float32), split.error(svc)
        content = to_onnx(svc, rows[:1], options={"zipmap": False}).SerializeToString()
        session = onnxruntime.InferenceSession(content, options)
        slow = min(seconds_for_a_row(session, rows) for _ in range(20))
        models = {budget: self.model(split, budget) for budget in self.budgets}
        budget = min(models, key=lambda b: (max(split.error(models[b]), theirs), models[b].cost))
        Path("model.h").write_bytes(DenseExporter(models[budget]).content("c", "model"))
        Path("timer.c").write_text(TIMER)
        rows.tofile("rows")
        output("gcc", "-O3", "-march=native", f"-DN_ROWS={len(rows)}", "timer.c", "-lm")
        fast, ours = float(output("./a.out")), split.error(models[budget])
        return [budget, *(round(v, 3) for v in (100 * ours, 100 * theirs, 1e6 * fast, 1e6 * slow))]


def rivals(split: Split, size: int | None, cost: float = 0) -> list[int]:
    """The wrong rows of the MLP and, within a size, of the forest."""
    store = Store(STORED / "small.jsonl")
    amounts = {"mlp": small_peers.hidden_for_cost(split, cost)}
    if size:
        amounts = {"mlp": small_peers.hidden_for_size(split, size), "forest": size}
    keys = [f"{kind}/{split.key}/{amount}" for kind, amount in amounts.items()]
    for key, (kind, amount) in zip(keys, amounts.items(), strict=True):
        if key not in store.results:
            store.put(key, getattr(small_peers, kind)(split, amount))
    return [store.results[key] for key in keys]


def wrong(split: Split, model: Model) -> dict[str, Any]:
    views = "+".join(dict.fromkeys(model.scorer.column_views))
    return {
        "float": len(split.wrong_rows(model)),
        "int8": len(split.wrong_rows(rounded(model))),
        "cost": round(model.scorer.cost),
        "size": Program.of(model).size,
        "kind": f"{model.scorer.code.n_columns} {model.scorer.column_sets[0].learner}, {views}",
    }


def agreed(split: Split, model: Model) -> dict[str, list[float]]:
    """For each format: the rows, the other labels, and the largest difference of a probability."""
    program = Program.of(model)
    with c_runner(DenseExporter(program.model).content("c", "model"), "model") as in_c:
        runners = {
            "C": in_c,
            "ONNX": onnx_runner(
                DenseExporter(program.model).content("onnx", "model"), program.model
            ),
        }
        found = {
            name: agreement(run, model, model, [split.X_test]) for name, run in runners.items()
        }
    return {
        name: [
            one["n_rows"],
            one["n_rows"] - one["same_labels"],
            float(f"{one['largest_probability_difference']:.2g}"),
        ]
        for name, one in found.items()
    }


def agreed_int8(split: Split, model: Model) -> dict[str, list[float]]:
    return agreed(split, rounded(model))


def agreed_far(split: Split, learner: str) -> dict[str, list[float]]:
    """A device gets floats, which are 1/16 apart here. Python gets the same numbers."""
    X, X_test = ((part + 1e6).astype("f4").astype("f8") for part in (split.X, split.X_test))
    model = ECOCClassifier(FAR_LEARNERS[learner], "ova", scale=True).fit(X, split.y).model_
    return agreed(replace(split, X_test=X_test), model)


def sizes(split: Split, model: Model) -> list[list[int]]:
    """The stated bytes and the compiler's, as floats and as int8."""
    pairs = []
    Path("use.c").write_text(USE)
    for program in (Program.of(model), Program.of(rounded(model))):
        Path("model.h").write_bytes(DenseExporter(program.model).content("c", "model"))
        output("arm-none-eabi-gcc", *CORTEX_M4, "-c", "use.c")
        lines = [line.split() for line in output("arm-none-eabi-size", "-A", "use.o").splitlines()]
        sections = [one for one in lines if one and one[0].startswith((".rodata", ".data"))]
        pairs.append([program.size, sum(int(one[1]) for one in sections)])
    return pairs


def seconds_for_a_row(session, rows: np.ndarray) -> float:
    """In processor time, as the C is."""
    started = time.process_time()
    for row in rows[:, None]:
        session.run(["label"], {"X": row})
    return (time.process_time() - started) / len(rows)


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parts = ["models", "errors", "agreement", "size", "speed"]
    parser = protocol.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--budgets", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--seed", type=int, default=protocol.QUICK_SEED)
    parser.add_argument("--keep", type=Path, help="a folder for the models  [default: none]")
    parser.add_argument("--results", type=Path, default=RESULTS / "small_models.jsonl")
    parser.add_argument("--stored", action="store_true", help="print the stored figures")
    given = parser.parse_args()
    names = protocol.chosen_sets(given, SETS)
    splits = [protocol.split_of(given.data, name, given.seed) for name in names]
    keep, results = given.keep and given.keep.resolve(), Store(given.results.resolve())
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        bench = Bench(splits, given.budgets, keep or Path.cwd(), results, given.stored)
        for part in given.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
