"""What a run that searched a sparse code found, in sentences."""

from typing import cast

from codesearch.core.names import CODE_NAMES, STANDARD
from codesearch.report.wording.wording import Wording
from codesearch.report.words import STOPS, figure, metric_name
from codesearch.storage.run_record import SparseFacts


class SparseWording(Wording):
    """Under a size limit, its rivals are one-vs-all and blind groups."""

    heading, hidden = "Beside other codes of the same size", ("support vectors", "min distance")

    def on_the_code(self) -> list[str]:
        record = self.record
        n_groups = record.n_columns - len(record.classes)
        groups = (
            f"and {n_groups:,} for groups of classes" if n_groups else "since groups gained nothing"
        )
        sentences = [
            f"It uses a searched code of {record.n_columns:,} sparse linear columns: one for each "
            f"class, {groups}.",
            *["A ranker orders the likeliest classes by their nearest rows."]
            * (record.decoder == "ranker"),
        ]
        rivals = [
            f"{figure(line.check_score, record)} for {CODE_NAMES[line.code]}"
            for line in record.comparison[1:]
            if line.check_score is not None
        ]
        if rivals:
            sentences.append(
                f"At the same size, the {metric_name(record)} is {', and '.join(rivals)}."
            )
        return sentences

    def method(self) -> list[str]:
        record, facts = self.record, cast(SparseFacts, self.record.sparse)
        tuned = ", ".join(f"{name} = {value:.3g}" for name, value in record.tuned[STANDARD].items())
        return [
            f"Learner: sparse linear columns, trained together on the softmax loss; {tuned}.",
            "The search started from one-vs-all, and from groups of like classes. It kept "
            f"{sum(facts.moves_kept.values()):,} of {sum(facts.moves_tried.values()):,} moves, "
            f"until {STOPS[record.stopped]}. Objective: {facts.objective or 'your own'}. The run "
            f"took {record.work['seconds']:.0f} s.",
        ]

    def footnotes(self) -> list[str]:
        return [
            f"* The model. Check figures are held-out {metric_name(self.record)}, ± one standard "
            "error. Only --test rows are a test.",
            "The distance counts the columns in which a row's class differs from the one that it "
            "is taken for. δ estimates how far the probability of a row's class falls when the row "
            "is left out. Cost is multiply-adds for a typical prediction.",
        ]

    def on_the_matrix(self) -> str:
        return (
            "A column's margin is added to the scores of its classes (blue), and taken from those "
            "of any rivals (orange). A group's column stores once what its classes have in common. "
            "These are a few classes, with their groups and then their own columns; matrix.csv has "
            "all."
        )
