"""Moves a model to a new edition of its classification, by a new fit without a search."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.threads import serial_blas
from codesearch.data.preprocessing.inputs import listed
from codesearch.data.preprocessing.new_values import widened, with_new_values
from codesearch.data.scheme import Scheme, Successors
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.model import Model
from codesearch.training.labelled_rows import LabelledRows
from codesearch.training.titles import Titles, as_codes, joined_codes
from codesearch.training.updating import SEARCH_AGAIN, Updater, check_old_rows


def recoded(
    model: Model, old: LabelledRows, successors: Successors, scheme: Scheme | None, updater: Updater
) -> tuple[Model, LabelledRows]:
    """The new model, and all that it has learned. Without a `scheme`, the model's is recoded."""
    profile = profile_of(model)
    codes = as_codes(profile.scheme, model.labels).tolist()
    check_old_rows(model, old)
    if successors and not successors.keys() & set(codes):
        raise InputError(
            f"The old codes {listed(list(successors), 5)} are not among the model's, such as "
            f"{listed(codes[:5])}. Check that the columns old and new are not swapped."
        )
    if model.scorer.costs is not None:
        raise InputError(f"The model's costs are those of its old codes. {SEARCH_AGAIN}")
    old = old.with_titles(model, None)
    scheme = scheme or (profile.scheme and profile.scheme.recoded(successors))
    rows = with_successors(replace(old, y=as_codes(profile.scheme, old.y)), successors)
    labels = np.unique(rows.y)
    if scheme and len(odd := labels[scheme.nodes_of(labels) < 0]):
        raise InputError(
            f"The scheme lacks {listed(odd.tolist(), 5)}, which rows still have. Add those codes "
            "to it, or give each a successor, or an empty one, in the recoding."
        )
    typed = joined_codes(scheme, model.labels[:1], labels.tolist())[1:]
    rows, labels = replace(rows, y=typed[np.searchsorted(labels, rows.y)]), np.sort(typed)
    wider, is_old = model, np.ones(model.preprocessor.n_features_out, bool)
    if titles := Titles.of(scheme, model.preprocessor, labels):
        preprocessor, is_old = with_new_values(model.preprocessor, titles.table)
        wider = replace(model, preprocessor=preprocessor)
        rows = replace(rows, X=widened(rows.X, is_old)).with_titles(wider, titles)
    rows = rows.told_apart()
    labels = np.unique(rows.y)
    places = {code: at for at, code in enumerate(as_codes(scheme, labels).tolist())}
    pairs = [
        (at, places[new])
        for at, code in enumerate(codes)
        for new in successors.get(code, [code])
        if new in places
    ]
    heirs = sparse.csr_array(
        (np.ones(len(pairs), np.float32), np.transpose(pairs)), (len(codes), len(labels))
    )
    assert profile.typical is not None
    values = np.where(
        heirs.sum(axis=0)[:, None] == 1, profile.typical.values[heirs.argmax(axis=0)], np.nan
    )
    profile = replace(
        profile,
        scheme=scheme,
        added_rows=np.flatnonzero(rows.is_added),
        typical=replace(profile.typical, values=values),
    )
    samples = rows.as_samples(
        replace(wider, labels=labels, profile=profile), updater.class_weight, True
    )
    with serial_blas():
        return replace(updater.refitted(model, samples, heirs, is_old), layout=model.layout), rows


def with_successors(rows: LabelledRows, successors: Successors) -> LabelledRows:
    """For rows labelled by text. Each keeps its place, with no weight if its code is retired.

    A row with several successors is shared among them as a hint, since its code is now unknown.
    """
    heirs = [successors.get(code, [code]) for code in rows.y.tolist()]
    counts = np.array(list(map(len, heirs))) * (rows.weights > 0)
    if not (rows.keys.copies[counts == 1] > 0).any():
        raise InputError(f"No row keeps one sure code, so nothing can be checked. {SEARCH_AGAIN}")
    spare = heirs[int(counts.argmax())][0]
    further = np.repeat(np.arange(len(counts)), (counts - 1).clip(0))
    y = [own[0] if count else spare for own, count in zip(heirs, counts, strict=True)]
    y += [code for at in np.flatnonzero(counts > 1) for code in heirs[at][1:]]
    order: Array = np.r_[np.arange(len(counts)), further]
    rows, counts = rows[order], counts[order]
    return replace(
        rows,
        y=np.array(y, str),
        weights=rows.weights * (counts > 0) / counts.clip(1),
        keys=replace(rows.keys, copies=rows.keys.copies * (counts == 1)),
        is_added=rows.is_added | (np.arange(len(order)) >= len(heirs)),
    )
