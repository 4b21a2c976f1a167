"""Small models against an MLP and a forest, and their exports against Python and the compiler.

Models and the rivals' errors are kept in --keep, so that a part can be run again alone.
The size needs arm-none-eabi-gcc, and the speed an idle machine.
"""

import math
import subprocess
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import protocol
import small_peers
from protocol import Split, Store, error_ratio, geometric_mean, print_table
from sklearn.svm import SVC
from tuned_peers import peer

import codesearch
from codesearch import HMLSVM, ECOCClassifier, ECOCSearch, KernelSVM, LinearSVM
from codesearch.exporting.program import Program
from codesearch.exporting.running import c_runner, onnx_runner
from codesearch.model.rounding import rounded
from codesearch.runs.export_check import agreement
from codesearch.storage.export_file import exported

SIZES = {"4KB": 4096, "16KB": 16384, "64KB": 65536}
BUDGETS = ("cost", *SIZES)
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


class Bench:
    def __init__(self, splits: list[Split], keep: Path, learner: str | None, budgets: list[str]):
        self.splits, self.keep, self.learner, self.budgets = splits, keep, learner, budgets
        self.peers = Store(keep / "peers.jsonl")

    def model(self, split: Split, budget: str) -> ECOCClassifier:
        """The cost is that of min(2k, ⌈10 log₂ k⌉) linear columns with a learned decoder."""
        folder = self.keep / f"{split.name}-{budget}-{self.learner or 'auto'}"
        if not (folder / "model.json").exists():
            k, d = split.n_classes, split.X.shape[1]
            cost = min(2 * k, math.ceil(10 * math.log2(k))) * (d + 2 * k)
            limit = {"max_cost": cost} if budget == "cost" else {"max_size": budget}
            codesearch.save(ECOCSearch(self.learner, **limit).fit(split.X, split.y), folder)
        return codesearch.load(folder)

    def models(self) -> list[tuple[Split, str, ECOCClassifier]]:
        return [
            (split, one, self.model(split, one)) for split in self.splits for one in self.budgets
        ]

    def rival(self, kind: str, split: Split, amount: int) -> int:
        if (key := f"{kind}/{split.key}/{amount}") not in self.peers.results:
            self.peers.put(key, getattr(small_peers, kind)(split, amount))
        return self.peers.results[key]

    def errors(self) -> None:
        header = [
            "set",
            "ours %",
            "int8 %",
            "MLP %",
            "forest %",
            "ratio",
            "cost",
            "bytes",
            "columns",
        ]
        changes = []
        for budget in self.budgets:
            lines = []
            for split in self.splits:
                model, size = self.model(split, budget).model_, SIZES.get(budget)
                if size:
                    rivals = [self.rival("mlp", split, small_peers.hidden_for_size(split, size))]
                    rivals.append(self.rival("forest", split, size))
                else:
                    rivals = [
                        self.rival("mlp", split, small_peers.hidden_for_cost(split, model.cost))
                    ]
                wrong = [len(split.wrong_rows(one)) for one in (model, rounded(model))]
                shares = [100 * count / len(split.y_test) for count in wrong + rivals]
                changes.append(shares[1] - shares[0])
                kind = f"{model.code.n_columns} {model.blocks[0].learner}"
                lines.append([
                    split.name, *[*shares, "-"][:4], error_ratio(wrong[0], min(rivals)),
                    round(model.cost), Program.of(model).size, kind,
                ])  # fmt: skip
            print(
                f"Within the {budget} budget: ratio {geometric_mean(one[5] for one in lines):.2f}"
            )
            print_table(header, lines)
        print(f"int8 changes the mean test error by {np.mean(changes):+.2f} points.\n")

    def agreement(self) -> None:
        cases = [("searched", one.model_, split.X_test) for split, _, one in self.models()]
        cases += [("searched, int8", rounded(model), X) for _, model, X in cases]
        learners = (
            LinearSVM(),
            KernelSVM(C=10),
            KernelSVM(kernel="laplacian", C=10),
            HMLSVM(n_trees=1),
        )
        for split in self.splits:
            # A device gets floats, which are 1/16 apart here. Python gets the same numbers.
            X, X_test = ((part + 1e6).astype("f4").astype("f8") for part in (split.X, split.X_test))
            for learner in learners:
                model = ECOCClassifier(learner, "ova", scale=True).fit(X, split.y).model_
                cases.append((f"{learner}, near 10⁶", model, X_test))
        totals: dict[tuple[str, str], list[dict]] = {}
        for kind, model, X in cases:
            program = Program.of(model)
            with c_runner(exported(program, "c", "model"), "model") as in_c:
                runners = {
                    "C": in_c,
                    "ONNX": onnx_runner(exported(program, "onnx", "model"), program),
                }
                for name, run in runners.items():
                    totals.setdefault((kind, name), []).append(agreement(run, model, model, [X]))
        print_table(
            ["models", "format", "rows", "other labels", "largest difference"],
            (
                [
                    *key,
                    sum(one["n_rows"] for one in own),
                    sum(one["n_rows"] - one["same_labels"] for one in own),
                    max(one["largest_probability_difference"] for one in own),
                ]
                for key, own in totals.items()
            ),
        )

    def size(self) -> None:
        gaps = []
        Path("use.c").write_text(USE)
        for _, _, model in self.models():
            for int8 in (False, True):
                stated = codesearch.export(model, "model.h", int8=int8, overwrite=True)
                output("arm-none-eabi-gcc", *CORTEX_M4, "-c", "use.c")
                lines = [
                    line.split()
                    for line in output("arm-none-eabi-size", "-A", "use.o").splitlines()
                ]
                sections = [one for one in lines if one and one[0].startswith((".rodata", ".data"))]
                gaps.append(stated / sum(int(one[1]) for one in sections) - 1)
        print(f"Stated over emitted, {len(gaps)} models: {min(gaps):+.1%} to {max(gaps):+.1%}\n")

    def speed(self) -> None:
        """Of the cheapest model that errs no more than the SVC, or else of the best."""
        import onnxruntime
        from skl2onnx import to_onnx

        lines, options = [], onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        Path("timer.c").write_text(TIMER)
        for split in self.splits:
            svc = SVC(**peer(split, "rbf")["settings"]).fit(split.X, split.y)
            rows, theirs = split.X_test[:200].astype(np.float32), split.error(svc)
            content = to_onnx(svc, rows[:1], options={"zipmap": False}).SerializeToString()
            session = onnxruntime.InferenceSession(content, options)
            slow = protocol.seconds(partial(one_by_one, session, rows), 20) / len(rows)
            models = [self.model(split, budget) for budget in self.budgets]
            model = min(models, key=lambda one: (max(split.error(one), theirs), one.cost_))
            codesearch.export(model, "model.h", overwrite=True)
            rows.tofile("rows")
            output("gcc", "-O3", "-march=native", f"-DN_ROWS={len(rows)}", "timer.c", "-lm")
            fast, ours = float(output("./a.out")), split.error(model)
            lines.append(
                [split.name, 100 * ours, 100 * theirs, 1e6 * fast, 1e6 * slow, slow / fast]
            )
        print_table(["set", "ours %", "SVC %", "ours µs", "SVC µs", "times faster"], lines)
        if even := [line[-1] for line in lines if line[1] <= line[2]]:
            print(f"On the {len(even)} sets with an error no higher: {geometric_mean(even):.1f}×")


def one_by_one(session, rows: np.ndarray) -> None:
    for row in rows[:, None]:
        session.run(["label"], {"X": row})


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parts = ["errors", "agreement", "size", "speed"]
    parser = protocol.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--budgets", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--learner", help="only this one, which takes less time")
    parser.add_argument("--keep", type=Path, help="a folder for the models  [default: none]")
    arguments = parser.parse_args()
    names = protocol.chosen_sets(arguments)
    splits = [protocol.split_of(arguments.data, name, protocol.QUICK_SEED) for name in names]
    keep = arguments.keep and arguments.keep.resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        bench = Bench(splits, keep or Path.cwd(), arguments.learner, arguments.budgets)
        for part in arguments.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
