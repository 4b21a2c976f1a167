"""A run on subclasses is a plain run on relabelled rows, whose finalists are merged again."""

from dataclasses import dataclass, replace

import numpy as np

from codesearch.codes.matrix import CodingMatrix, user_matrix
from codesearch.training.dense.plan import make_plan
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.subclasses import Subclasses
from codesearch.training.dense.validation import CrossValidation, ValidatedCode


@dataclass(frozen=True)
class Relabelling:
    """`inner` has the rows of `outer` in the same order. Without subclasses they are one."""

    outer: RunData
    inner: RunData
    parts: Subclasses | None = None

    @classmethod
    def of(cls, data: RunData) -> "Relabelling":
        """Classes are cut on the search's rows, unless a given code has cut them already."""
        plan, code = data.plan, data.plan.settings.code
        if isinstance(code, CodingMatrix) and code.centres is not None:
            found = user_matrix(code, data.samples.labels)
        elif (
            code == "subclass"
            if isinstance(code, str)
            else code is None and plan.settings.subclasses
        ):
            learner = plan.learners[0]
            found = data.search_trainers(learner).designer(learner.configs[0]).design("subclass")
        else:
            return cls(data, data)
        parts = Subclasses.of(found)
        outer = _sorted_by(parts, data)
        code = None if code is None else parts.plain(found)
        settings = replace(plan.settings, subclasses=False, refit=False, code=code)
        plan = make_plan(settings, replace(plan.shape, n_classes=len(parts.classes)))
        samples = parts.relabelled(outer.samples)
        sample = parts.with_labels(outer.sample) if outer.is_sampled else samples.data
        metric = outer.metric.among(parts.classes)
        return cls(
            outer, replace(outer, plan=plan, samples=samples, sample=sample, metric=metric), parts
        )

    def merged_code(self, named: NamedCode) -> NamedCode:
        """With the class of each codeword."""
        if self.parts is None:
            return named
        name = "subclass" if isinstance(self.outer.plan.settings.code, str) else named.name
        return replace(named, name=name, code=self.parts.merged_code(named.code), is_from_rows=True)

    def merged(self, one: ValidatedCode) -> ValidatedCode:
        """Judged by the user's own classes."""
        if self.parts is None:
            return one
        held_out = replace(
            one.trained.held_out, classes=self.parts.classes[one.trained.held_out.classes]
        )
        decoding = self.parts.merged_decoding(one.result.decoding, self.outer.metric.costs)
        losses = decoding.by_class(one.result.class_losses)
        return replace(
            one,
            named=self.merged_code(one.named),
            trained=replace(one.trained, held_out=held_out),
            result=CrossValidation.of(decoding, losses, held_out, self.outer.metric),
        )


def _sorted_by(parts: Subclasses, data: RunData) -> RunData:
    samples, new_places = parts.sorted(data.samples)
    order = np.argsort(new_places[data.origins], kind="stable")
    return replace(
        data,
        samples=samples,
        sample=parts.in_order(data.sample, order) if data.is_sampled else samples.data,
        origins=new_places[data.origins][order],
        folds=data.folds[order],
        searched=np.flatnonzero(np.isin(order, data.searched)),
        is_check=data.is_check[order],
    )
