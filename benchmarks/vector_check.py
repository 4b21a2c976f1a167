"""Counts the packed arithmetic instructions in each hot loop, as compiled for this machine."""

import os
import re
import tempfile


def main() -> None:
    import numpy as np

    from codesearch import ECOCSearch, KernelSVM, LinearSVM
    from codesearch.learners.kernel import loops, manhattan, smo
    from codesearch.learners.linear import dcd
    from codesearch.training.dense import table_loops

    X, y = np.random.default_rng(0).normal(size=(300, 20)), np.arange(300) % 5
    ECOCSearch(C=1, gamma=0.1, max_evaluations=50).fit(X, y).predict(X)
    LinearSVM().fit(X, y > 2)
    KernelSVM(kernel="laplacian").fit(X, y > 2).predict(X[:1])
    packed = re.compile(
        r"\bv(?:fn?m\w+p[sd]|(?:add|sub|mul|div|min|max)p[sd]|p(?:add|max)\w+)\s.*%([xyz])mm"
    )
    for loop in (
        smo._solve_columns,
        smo.add_rows,
        dcd.solve,
        loops.exponentiate,
        loops.raise_exponents,
        loops.add_radial_terms,
        manhattan._panel_distances,
        manhattan._dense_distances,
        table_loops._find_rivals,
    ):
        widths = packed.findall(next(iter(loop.inspect_asm().values())))
        counts = (
            f"{widths.count(letter)} of {bits} bits"
            for letter, bits in zip("zyx", (512, 256, 128), strict=True)
        )
        print(f"{loop.__name__:16}", ", ".join(counts))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:  # Code from the cache cannot be inspected.
        os.environ["NUMBA_CACHE_DIR"] = empty
        main()
