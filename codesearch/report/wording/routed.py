"""What a run that searched a code of blocks found, in sentences."""

from typing import cast

from codesearch.report.wording.wording import Wording
from codesearch.report.words import STOPS, metric_name, view_legend
from codesearch.storage.run_record import BlockFacts


class RoutedWording(Wording):
    """A run of release 0.3 has blind blocks in its comparison."""

    heading, confused_rows = "Beside a blind code", "held-out training rows"
    hidden = "support vectors", "min distance"

    def on_the_code(self) -> list[str]:
        record, facts = self.record, cast(BlockFacts, self.record.blocks)
        return [
            f"It uses one block of {record.n_columns:,} ridge columns, which holds all rows."
            if facts.n_blocks == 1
            else f"It uses a searched code of {record.n_columns:,} ridge columns in "
            f"{facts.n_blocks:,} blocks, of which a row asks {facts.blocks_asked:.1f} on average.",
            *["Its router has a linear score for each class too."] * facts.has_linear,
        ]

    def method(self) -> list[str]:
        record, facts = self.record, cast(BlockFacts, self.record.blocks)
        router = (
            f"The router names {facts.n_named} classes, from {facts.n_subclasses:,} subclasses."
        )
        if facts.router_error is not None:
            router += (
                f" Alone it gets {facts.router_error:.1%} of the check rows wrong, and for "
                f"{facts.router_misses:.1%} it does not name the right class at all."
            )
        views = "; ".join(
            f"{view} view " + ", ".join(f"{name} = {value:.3g}" for name, value in own.items())
            for view, own in record.tuned.items()
        )
        return [
            f"{router} Learner: ridge, on about {facts.block_rows:,} rows in each block; {views}."
            + " The views start from each feature's ranks." * facts.is_ranked,
            f"The search merged the most confused subclasses into blocks. Then it kept "
            f"{sum(facts.moves_kept.values()):,} of {sum(facts.moves_tried.values()):,} moves, "
            f"until {STOPS[record.stopped]}. Objective: {facts.objective or 'your own'}. The run "
            f"took {record.work['seconds']:.0f} s.",
        ]

    def footnotes(self) -> list[str]:
        lines = self.record.comparison
        blind = "Blind blocks have the same views and router, and random classes and rivals."
        return [
            f"* The model. Check figures are held-out {metric_name(self.record)}, ± one standard "
            "error. Only --test rows are a test.",
            *([blind] if len(lines) > 1 else []),
            "The distance counts the entries that oppose a row's class and those that it is taken "
            "for. δ is how far a row's loss moves when it is left out. Cost is multiply-adds for a "
            "typical prediction.",
            f"Views: {view_legend(lines[0].views)}.",
        ]

    def on_the_matrix(self) -> str:
        return (
            "Each column decides whether a row is of its class (blue), or of one that it is "
            "confused with (orange). Columns that share their training rows make a block, and a "
            "router picks the few blocks to ask. This is the corner of the matrix with the first "
            "columns and their classes; matrix.csv has all."
        )
