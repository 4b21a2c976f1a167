"""The classical codes that a searched one must beat, each in its best view."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from codesearch.codes.matrix import CodingMatrix, ternary_columns, user_matrix
from codesearch.core.names import ORDERED_METRICS
from codesearch.model.designs import FROM_FEATURES, Design, Designer
from codesearch.search.starts import lengthened
from codesearch.selection.entry import Entry
from codesearch.selection.heats import Heats
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner
from codesearch.selection.limits import MOST_PAIRS, search_limits

_TEMPORARIES = 16  # bytes for each margin while it is decoded
# From the least to the most sure of doing well on unknown data.
_CAUTION = ("ova", "ovo", "ovo+ova", "ova-views")


def baselines(job: Job, learner: Learner, heats: Heats) -> Iterator[Entry]:
    """Cheap ones first. A design that the search did not try gets the view that tuning liked."""
    settings, designer, sample = job.settings, _designer(job, learner), job.rows.sample
    n_classes, n_pairs = sample.n_codewords, math.comb(sample.n_codewords, 2)
    size = _TEMPORARIES * len(sample) + learner.spec.bytes_per_feature * sample.X.shape[1]
    names = [n for n in ("ovo", "ova", "decoc", "dense", "sparse") if n not in heats.outrun]
    if heats.outrun:
        job.remarks.note(
            f"Left out of the comparison: {' and '.join(heats.outrun)}. On the search's rows "
            "another classical code did better."
        )
    if settings.metric in ORDERED_METRICS or job.samples.order is not None:
        names.insert(0, "ordinal")
    if n_pairs > MOST_PAIRS or n_pairs * size > settings.resources().memory:
        names.remove("ovo")
        job.remarks.note(
            f"One-vs-one is left out: its {n_pairs:,} columns would not fit the memory limit."
        )

    def entry(name: str, code: CodingMatrix, cuts: tuple[int, ...] = ()) -> Entry:
        caution = _CAUTION.index(name) + 1 if name in _CAUTION else 0
        return Entry(name, learner, code, None, name in FROM_FEATURES, cuts, caution)

    if learner.is_brief:  # A search of views has tried the other short ones as its starts.
        names = [n for n in names if n == "ova" or (n == "ovo" and not learner.has_views)]
    for name in names:
        config = learner.configs[heats.best_configs.get(name, 0)]
        yield entry(name, _fitted_to_limits(name, job, designer).configured(config))
    longest = min(settings.max_columns or math.inf, settings.n_columns or math.inf)
    ova = designer.design("ova").entries
    if (
        "ovo" in names
        and n_classes > 2
        and n_pairs + n_classes <= longest
        and "gamma" not in learner.given
        and not learner.is_brief
    ):
        both = CodingMatrix.of(np.hstack([designer.design("ovo").entries, ova]))
        config = learner.configs[heats.best_configs.get("ovo+ova", 0)]
        for factor in learner.spec.gamma_factors:
            configs = [config] * n_pairs + [replace(config, gamma_factor=factor)] * n_classes
            yield entry("ovo+ova", both.configured(configs), (n_pairs,))
    if not job.rows.can_choose and len(learner.configs) > 1:
        configs = [config for config in learner.configs for _ in range(ova.shape[1])]
        yield entry(
            "ova-views", CodingMatrix.of(np.tile(ova, len(learner.configs))).configured(configs)
        )


def given_entry(job: Job, learner: Learner) -> Entry:
    """The code that the user fixed, in the best view unless it brings its own."""
    given, labels = job.settings.code, job.samples.labels
    is_named = isinstance(given, str)
    code = (
        _fitted_to_limits(given, job, _designer(job, learner))
        if is_named or callable(given)
        else user_matrix(given, labels)
    )
    code = code if code.configs else code.configured(learner.configs[0])
    is_from_rows = given in FROM_FEATURES if is_named else callable(given)
    return Entry(given if is_named else "given", learner, code, None, is_from_rows)


def stopgap_entry(job: Job, learner: Learner) -> Entry:
    """For a run that ends before it has scored a matrix."""
    if job.settings.code is not None:
        return given_entry(job, learner)
    n_classes = len(job.samples.labels)
    limits = search_limits(job.settings, n_classes)
    name = "ova" if limits.min_columns <= n_classes <= limits.max_columns else "dense"
    code = _designer(job, learner).design(name, limits.max_columns)
    return Entry(name, learner, code.configured(learner.configs[0]))


def _designer(job: Job, learner: Learner) -> Designer:
    """A design that is made from data must not have seen the validation rows."""
    return job.search_trainers(learner, screening=False).designer(learner.configs[0])


def _fitted_to_limits(name: Design, job: Job, designer: Designer) -> CodingMatrix:
    """The random codes and the tree get the length that the user set."""
    settings, n_classes = job.settings, designer.data.n_codewords
    code = designer.design(name, settings.n_columns, job.samples.positions)
    if settings.max_columns and code.n_columns > settings.max_columns:
        code = designer.design(name, settings.max_columns, job.samples.positions)
    length = settings.n_columns or 0
    if name == "decoc" and n_classes <= length <= ternary_columns(n_classes):
        distances = designer.geometry.distances
        code = CodingMatrix.of(lengthened(code.entries, length, distances, designer.seed))
    return code
