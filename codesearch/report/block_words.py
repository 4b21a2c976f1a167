"""What a run that built a routed code found, in sentences."""

from codesearch.objectives.metrics import CLEAR_GAP
from codesearch.report.words import STOPS, figure, metric_name
from codesearch.storage.run_record import BlockFacts, RunRecord


def block_answer(record: RunRecord, facts: BlockFacts) -> list[str]:
    """What the code is, and how blind blocks do beside it."""
    sentences = [
        f"It uses one block of {record.n_columns:,} ridge columns, which holds all rows."
        if facts.n_blocks == 1
        else f"It uses a searched code of {record.n_columns:,} ridge columns in {facts.n_blocks:,} "
        f"blocks, of which a row asks {facts.blocks_asked:.1f} on average.",
        *["Its router has a linear score for each class too."] * facts.has_linear,
    ]
    for blind in (line for line in record.comparison[1:] if line.difference is not None):
        gap, chance = blind.difference or 0, CLEAR_GAP * (blind.difference_se or 0)
        verdict = "a difference within chance"
        if abs(gap) > chance:
            verdict = "clearly worse" if gap > 0 else "clearly better"
        sentences.append(
            f"On the same rows, the {metric_name(record)} of blind blocks of the same cost is "
            f"{figure(blind.check_score, record)}: {verdict}."
        )
    return sentences


def block_method(record: RunRecord, facts: BlockFacts) -> list[str]:
    """The router, the columns and the search."""
    router = f"The router names {facts.n_named} classes, from {facts.n_subclasses:,} subclasses."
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
        f"{sum(facts.moves_kept.values()):,} of {sum(facts.moves_tried.values()):,} moves, until "
        f"{STOPS[record.stopped]}. Objective: {facts.objective or 'your own'}. The run took "
        f"{record.work['seconds']:.0f} s.",
    ]
