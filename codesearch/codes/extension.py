"""Gives a new class a codeword in a code that exists."""

from dataclasses import replace

import numpy as np

from codesearch.codes.matrix import CodingMatrix


def with_codeword(code: CodingMatrix, place: int, twin: int) -> CodingMatrix:
    """The new codeword is put before `place`, and follows the `twin`, of the most similar class.

    Where the twin is alone on its side, the new class gets such a column too. So one-vs-all and
    one-vs-one stay what they are. Every config gets a column that opposes the two.
    """
    signs, own = code.signs, code.signs[:, twin]
    is_alone = (own != 0) & (np.count_nonzero(signs == own[:, None], axis=1) == 1)
    is_against_all = is_alone & signs.all(axis=1)
    beside = np.where(is_alone, -own * is_against_all, own)
    sources = np.flatnonzero(is_alone).tolist()
    added = np.insert(signs[sources], place, own[sources], axis=1)
    added[:, twin + (twin >= place)] = beside[sources]
    pair = np.insert(-(np.arange(signs.shape[1]) == twin).astype(np.int8), place, 1)
    for places in code.places.values():
        if not is_against_all[places].any() or (is_alone & ~is_against_all)[places].any():
            # It takes the weight of the twin's sparsest column.
            order = np.lexsort((np.count_nonzero(signs[places], axis=1), own[places] == 0))
            sources.append(places[order[0]])
            added = np.vstack([added, pair])
    entries = np.vstack([np.insert(signs, place, beside, axis=1), added]).T
    every, offsets = [*range(code.n_columns), *sources], code.class_offsets
    return replace(
        CodingMatrix.of(np.ascontiguousarray(entries)).configured(
            [code.column_configs[at] for at in every]
        ),
        column_weights=None if code.column_weights is None else code.column_weights[every],
        class_offsets=None if offsets is None else np.insert(offsets, place, 0),
    )
