"""The sparse code on the coded sets, beside the peers that `coded_peers.py` has stored.

With `--sizes`, models under a limit: against quantised fastText, and at 64 KB against other codes.
With `--timed`, one fit of the linear peer is timed in the same process.
"""

import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from coded_peers import PEERS, SIZES, linear_svc, napkin_xc
from protocol import CODED_SETS, Split, Store, chosen_sets, coded_split_of, parser

from codesearch import ECOCSearch, InputError
from codesearch.storage.model_file import write_model
from codesearch.training.sparse import fitting, method


def fitted(split: Split, **settings: Any) -> tuple[Any, float, float]:
    """A search on one core, with its test error and its seconds."""
    started = time.process_time()
    search = ECOCSearch(n_jobs=1, **settings).fit(split.X, split.y)
    seconds = time.process_time() - started
    return search, float(np.mean(search.predict(split.X_test) != split.y_test)), seconds


def default_line(split: Split, peers: dict[str, Any], is_timed: bool) -> dict[str, float]:
    (search, error, seconds), linear = fitted(split), peers[f"linear/{split.name}"]
    with tempfile.TemporaryDirectory() as folder:
        write_model(search.model_, Path(folder) / "run", {})
        size = sum(path.stat().st_size for path in Path(folder).glob("run/model*"))
    line = {"error": error, "said": search.comparison_[0]["check_score"], "seconds": seconds}
    line |= {"MB": size / 1e6, "× linear": error / linear["error"]}
    if fast_text := peers.get(f"fastText/{split.name}"):
        line["× fastText"] = error / fast_text["error"]
    if is_timed:
        started = time.process_time()
        (linear_svc if fast_text else napkin_xc)(split, linear["C"])
        line["× time"] = seconds / (time.process_time() - started)
    return line


def other_codes(split: Split) -> dict[str, float]:
    """At 64 KB: the test errors of the searched code, and of others fitted alike."""
    errors, usual = {}, method._rivals

    def rivals(final: fitting.FinalFit, design: Any, rng: Any) -> Any:
        codes = [
            ("ova", design.starts[0]),
            *usual(final, design, rng),
            ("start", design.starts[-1]),
        ]
        for name, candidate in dict(codes).items():
            own = replace(final, candidate=candidate)._scorer(final.roles.samples.data)
            model = replace(final.model, scorer=own)
            errors[name] = float(np.mean(model.predict(split.X_test) != split.y_test))
        return ()

    method._rivals = rivals
    error = fitted(split, max_size="64KB")[1]
    method._rivals = usual
    return {"64KB": error} | {f"× {name}": error / own for name, own in errors.items()}


def size_line(split: Split, peers: dict[str, Any]) -> dict[str, float]:
    line, usual = {}, method._rivals
    method._rivals = lambda *_: ()  # They have no say in the model.
    for title, n_bytes in SIZES.items():
        line[title] = fitted(split, max_size=n_bytes)[1]
        if fast_text := peers.get(f"fastText/{split.name}"):
            line[f"× fastText {title}"] = line[title] / fast_text[title]["error"]
    method._rivals = usual
    try:
        return line | other_codes(split)
    except InputError:  # The names of the classes alone are too large.
        return line


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", action="store_true")
    options.add_argument("--timed", action="store_true")
    arguments, peers, lines = options.parse_args(), Store(PEERS).results, []
    warnings.simplefilter("ignore")
    for name in chosen_sets(arguments, CODED_SETS):
        split = coded_split_of(arguments.data, name)
        line = (
            size_line(split, peers)
            if arguments.sizes
            else default_line(split, peers, arguments.timed)
        )
        print(name, *(f"{key} {value:.4g};" for key, value in line.items()), flush=True)
        lines.append(line)
    for key in dict.fromkeys(key for line in lines for key in line if key.startswith("×")):
        print(f"{key}: {np.exp(np.mean([np.log(one[key]) for one in lines if key in one])):.3f}")


if __name__ == "__main__":
    main()
