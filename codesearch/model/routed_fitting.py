"""From prepared samples to a routed design, and from that to a model."""

import math

import numpy as np

from codesearch.block_search.block_design import BlockDesign
from codesearch.block_search.block_job import JobRunner
from codesearch.block_search.block_plan import BlockPlan
from codesearch.block_search.fold_roles import FoldRoles
from codesearch.block_search.joint_view import FeatureKinds
from codesearch.core.arrays import Array
from codesearch.data.preprocessing import Preprocessor
from codesearch.model.routed_model import RoutedModel
from codesearch.model.samples import Samples


def design_blocks(
    samples: Samples,
    plan: BlockPlan,
    seed: int,
    n_threads: int,
    runner: JobRunner | None = None,
    seconds: float = math.inf,
) -> BlockDesign:
    """The first code, before any search."""
    rng = np.random.default_rng([seed, 20])
    roles = FoldRoles.dealt(samples.data, samples.groups, samples.draws, plan.n_folds, rng)
    kinds = _kinds_of(samples.preprocessor)
    return BlockDesign.of(roles, samples.labels, kinds, plan, rng, n_threads, runner, seconds)


def routed_model(samples: Samples, design: BlockDesign, costs: Array | None) -> RoutedModel:
    """Of the design's code as it stands."""
    origins = samples.distinct.rows.astype(np.int32)
    return RoutedModel(samples.labels, samples.preprocessor, design.finished(), origins, costs)


def _kinds_of(preprocessor: Preprocessor) -> FeatureKinds:
    units, spreads = np.ones(preprocessor.n_features_out), preprocessor.spreads
    if len(spreads):  # Back into their own units if they are standardised, and else the reverse.
        units[: len(spreads)] = (spreads / spreads.mean()) ** (1 if preprocessor.scale else -1)
    if preprocessor.is_sparse or not preprocessor.gives_sparse:
        return FeatureKinds(units)
    sizes = preprocessor.part_sizes
    encoded = [one.kind == "encoded" for one in preprocessor.derived for _ in one.sizes]
    marks = np.pad(
        encoded, (len(spreads) + len(preprocessor.categories), len(preprocessor.flagged))
    )
    is_encoded = np.repeat(marks, sizes) if any(encoded) else None
    return FeatureKinds(units, np.repeat(np.arange(len(sizes)), sizes), len(spreads), is_encoded)
