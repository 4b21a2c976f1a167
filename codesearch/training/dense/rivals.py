"""The codes that compete in the final choice, and the classical ones among them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from codesearch.codes.matrix import CodingMatrix, ternary_columns, user_matrix
from codesearch.training.dense.designs import FROM_FEATURES, Design, Designer
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.starts import lengthened

# From the least to the most sure of doing well on unknown data.
_FALLBACKS = ("ova", "ovo", "ovo+ova", "ova-views")


@dataclass(frozen=True, eq=False)
class NamedCode:
    """`terms` are its objective values, if it was searched."""

    name: str
    learner: LearnerPlan
    code: CodingMatrix
    terms: tuple[float, ...] | None = None
    is_from_rows: bool = False  # whether the search's rows shaped it, as they do a searched one
    cuts: tuple[int, ...] = ()  # where it is joined from other codes' columns

    @property
    def is_searched(self) -> bool:
        """Whether it came from the search."""
        return self.terms is not None

    @property
    def fallback_rank(self) -> int:
        """With too few groups to choose on, the highest is taken."""
        return _FALLBACKS.index(self.name) if self.name in _FALLBACKS else -1


def rival_codes(
    data: RunData, learner: LearnerPlan, best_configs: Mapping[str, int]
) -> Iterator[NamedCode]:
    """Each in the view where the search found it best, or else in the view that tuned best."""
    designer, configs = _designer(data, learner), learner.configs
    ova = designer.design("ova").entries
    for name in learner.rivals:
        config = configs[best_configs.get(name, 0)]
        if name == "ovo+ova":
            ovo = designer.design("ovo").entries
            for factor in learner.spec.gamma_factors:
                each = [config] * ovo.shape[1] + [replace(config, gamma_factor=factor)] * len(ova)
                code = CodingMatrix.of(np.hstack([ovo, ova])).configured(each)
                yield NamedCode(name, learner, code, cuts=(ovo.shape[1],))
        elif name != "ova-views":
            code = _within_limits(name, data, designer).configured(config)
            yield NamedCode(name, learner, code, is_from_rows=name in FROM_FEATURES)
        elif len(configs) > 1:
            each = [config for config in configs for _ in range(ova.shape[1])]
            yield NamedCode(
                name, learner, CodingMatrix.of(np.tile(ova, len(configs))).configured(each)
            )


def unsearched_code(data: RunData, learner: LearnerPlan) -> NamedCode:
    """The code that the user gave, or else one for a run that ends before it has scored any."""
    given, (shortest, longest) = data.plan.settings.code, data.plan.lengths
    if given is None:
        name = "ova" if shortest <= len(data.samples.labels) <= longest else "dense"
        code = _designer(data, learner).design(name, longest)
    elif isinstance(given, str) or callable(given):
        name = given if isinstance(given, str) else "given"
        code = _within_limits(given, data, _designer(data, learner))
    else:
        name, code = "given", user_matrix(given, data.samples.labels)
    code = code if code.configs else code.configured(learner.configs[0])
    return NamedCode(name, learner, code, is_from_rows=name in FROM_FEATURES or callable(given))


def _designer(data: RunData, learner: LearnerPlan) -> Designer:
    """A design that is made from data must not have seen the check rows."""
    return data.search_trainers(learner).designer(learner.configs[0])


def _within_limits(name: Design, data: RunData, designer: Designer) -> CodingMatrix:
    """The random codes and the tree get the length that the user set."""
    settings = data.plan.settings
    n_classes = designer.data.n_codewords
    positions = data.samples.positions
    code = designer.design(name, settings.n_columns, positions)
    if settings.max_columns and code.n_columns > settings.max_columns:
        code = designer.design(name, settings.max_columns, positions)
    length = settings.n_columns or 0
    if name == "decoc" and n_classes <= length <= ternary_columns(n_classes):
        distances = designer.geometry.distances
        code = CodingMatrix.of(lengthened(code.entries, length, distances, designer.seed))
    return code
