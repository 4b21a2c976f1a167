"""From a user's data and settings to a plan and its rows, with all checks before the work."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning
from codesearch.data.data_warnings import data_warnings
from codesearch.data.folds import groups_per_class
from codesearch.data.labels import encode_labels, given_groups
from codesearch.data.preprocessing.inputs import listed
from codesearch.data.survey import Survey
from codesearch.training.dense.learner_plans import is_small, learner_specs
from codesearch.training.method import Method, Run
from codesearch.training.methods import METHODS, check_demands, method_for_run, reading_for
from codesearch.training.samples import Samples, prepare_samples, surveyed
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape

_SMALL_CLASS = 3  # different rows


def prepare_run(
    settings: Settings,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    row_numbers: Array | None = None,
    survey: Survey | None = None,
    unused: Any = None,
    methods: Sequence[Method] = METHODS,
) -> Run:
    """Pick the method, and plan the run.

    `row_numbers`, `survey` and `unused` are the reader's, if these rows come from a file."""
    check_demands(settings)
    specs, doubts = learner_specs(settings), []
    reading = reading_for(settings)
    if survey is None:
        survey = surveyed(X, y, sample_weight, settings.columns_said, groups is None, reading)
        doubts += [f"Left out {why}. `keep` uses it." for why in survey.left_out.values() if why]
    samples = prepare_samples(
        X,
        y,
        scale=settings.scale or all(spec.needs_scaling for spec in specs),
        class_weight=settings.class_weights,
        sample_weight=sample_weight,
        groups=survey.groups if given_groups(groups) is None else groups,
        merge=all(spec.merges_rows for spec in specs),
        ignored=survey.left_out,
        unused=unused,
        scheme=settings.scheme,
        row_numbers=row_numbers,
        reading=replace(
            reading,
            kept=survey.kept,
            encoder=settings.encoder and str(settings.encoder),
            subject=survey.subject,
        ),
    )
    samples = replace(samples, grouping=survey.grouping, is_small=is_small(settings))
    method = method_for_run(settings, DataShape.of(samples), notes := list[str](), methods)
    run = method.prepare(settings, samples, X, notes)
    classes = encode_labels(y, samples.profile.n_rows)[1]
    doubts += _class_warnings(samples)
    doubts += data_warnings(X, classes, samples.preprocessor, row_numbers)
    for message in doubts:
        warnings.warn(message, DataWarning, stacklevel=3)
    return replace(run, method=method, warnings=tuple(doubts))


def _class_warnings(samples: Samples) -> Iterator[str]:
    """Classes that are too small, or that the groups leave nothing to be checked on."""
    classes, labels = samples.data.codewords, samples.labels
    sizes = np.bincount(classes, samples.n_draws * ~samples.is_hint, len(labels))
    # A scheme vouches for a rare label.
    if samples.profile.scheme is None and (small := labels[sizes < _SMALL_CLASS].tolist()):
        yield (
            f"These classes have fewer than {_SMALL_CLASS} different rows, too few to learn and "
            f"to check: {listed(small)}."
        )
    if samples.groups is None:
        return
    if samples.groups.max() + 1 == len(samples.distinct.position):
        yield "Each row is its own group, so the groups keep no rows together. Check them."
    counts = groups_per_class(classes, samples.groups)
    if (counts <= 1).all():
        yield (
            "Each class lies wholly in one group, so no row can be held out and no error can be "
            "estimated. Get rows of each class from more groups, or leave the groups out."
        )
    elif lone := labels[np.flatnonzero((counts == 1) & (np.bincount(classes) > 1))].tolist():
        yield (
            f"These classes lie wholly in one group each: {listed(lone)}. Their rows count as "
            "errors, as those of a new class would. Get more groups of them."
        )
