"""The search: train the blocks that a move changes, and keep them if the objective falls."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from codesearch.core import progress
from codesearch.training.routed.blocks import BlockTraining, TrainedBlock
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.moves import BlockMove, Proposals
from codesearch.training.routed.plan import BlockPlan

BlockObjective = Callable[[BlockCandidate], float]

_TRIED_FIRST = 4  # moves of each kind; a kind that pays gets twice as many the next time


@dataclass(frozen=True)
class BlockProduct:
    """The default objective. As a product, it asks the same share of any error for a rise in δ."""

    weights: Mapping[str, float]

    def __call__(self, candidate: BlockCandidate) -> float:
        half_row = 0.5 / candidate.n_support_vectors
        return (
            (candidate.holdout.brier_score + half_row) ** self.weights["error"]
            * (1 + candidate.distance) ** -self.weights["distance"]
            * (candidate.delta + half_row) ** self.weights["delta"]
        )

    @property
    def formula(self) -> str:
        """In words and numbers."""
        return (
            f"(held-out Brier score + 0.5 / rows)^{self.weights['error']:g} / "
            f"(1 + distance weighted by confusion)^{self.weights['distance']:g} × "
            f"δ^{self.weights['delta']:g}"
        )


@dataclass
class BlockSearch:
    """Whenever `run` ends, also by an error, the candidate is the best code so far."""

    candidate: BlockCandidate
    training: BlockTraining
    plan: BlockPlan
    objective: BlockObjective
    history: list[dict[str, Any]] = field(default_factory=list)
    tried: Counter[str] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)
    score: float = float("inf")

    def run(self, deadline: float) -> str:
        """Says why it stopped."""
        started, plan = time.monotonic(), self.plan
        self.score, quotas = self.objective(self.candidate), dict[str, int]()
        self._record(started)
        with progress.step("Searching", plan.max_moves) as step:
            while True:
                n_before = self.tried.total()
                for kind in Proposals.KINDS:
                    if time.monotonic() > deadline:
                        return "time"
                    proposals = Proposals(self.candidate, self.training, plan.block_rows)
                    quota = min(quotas.get(kind, _TRIED_FIRST), plan.max_moves - self.tried.total())
                    moves = self._apart(getattr(proposals, kind)(), quota)
                    n_kept = self._try(moves)
                    self.tried[kind] += len(moves)
                    self.kept[kind] += n_kept
                    quotas[kind] = 2 * quota if 2 * n_kept > len(moves) else _TRIED_FIRST // 2
                    step.advance(len(moves))
                self._record(started)
                scores = [line["best_score"] for line in self.history[-1 - plan.patience :]]
                if self.tried.total() == n_before:
                    return "exhausted"
                if self.tried.total() >= plan.max_moves:
                    return "evaluations"
                gain = scores[0] - scores[-1]
                if len(scores) > plan.patience and not gain > plan.notable_gain * abs(scores[0]):
                    return "converged"

    def __post_init__(self) -> None:
        self._seen: set[tuple[bytes, ...]] = set()

    def _apart(self, proposed: Iterable[BlockMove], count: int) -> list[BlockMove]:
        """The first new moves that share no block, so that all can be trained at once."""
        moves, busy = list[BlockMove](), set[TrainedBlock]()
        for move in proposed:
            if len(moves) >= count:
                break
            mark = tuple(one.tobytes() for one in move.new)
            if busy.isdisjoint(move.old) and mark not in self._seen:
                moves.append(move)
                busy.update(move.old)
                self._seen.add(mark)
        return moves

    def _try(self, moves: list[BlockMove]) -> int:
        layouts = [self.training.layout(own, self.plan.rival_rows) for m in moves for own in m.new]
        trained, n_kept = self.training.train_all(layouts), 0
        for move in moves:
            new, score = [next(trained) for _ in move.new], self.score
            self.candidate.exchange(move.old, new)
            try:
                score = self.objective(self.candidate)
            finally:
                if score < self.score:
                    self.score, n_kept = score, n_kept + 1
                else:
                    self.candidate.exchange(new, move.old)
        return n_kept

    def _record(self, started: float) -> None:
        self.history.append(
            {
                "generation": len(self.history),
                "evaluations": 1 + self.tried.total(),
                "best_score": self.score,
                "n_columns": self.candidate.n_columns,
                "seconds": round(time.monotonic() - started, 3),
            }
        )
