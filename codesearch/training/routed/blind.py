"""Blind blocks, by which `compare` shows what the choice of classes and rivals is worth."""

from dataclasses import replace

import numpy as np

from codesearch.core import progress
from codesearch.core.names import BLIND
from codesearch.model.routed.code import within_reach
from codesearch.training.routed.blocks import BlockLayout
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.design import BlockDesign
from codesearch.training.routed.method import RoutedMethod
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape


class BlindMethod(RoutedMethod):
    """It searches blocks to learn their cost, and then gives random ones of the same cost."""

    code_name = BLIND

    def is_demanded(self, settings: Settings) -> bool:
        return True

    def suits(self, settings: Settings, shape: DataShape) -> bool:
        return True

    def final_design(self, searched: BlockDesign, seed: int) -> BlockDesign:
        """The views and the router stay. A row asks more of these blocks, so each is smaller."""
        training, routing, old = searched.training, searched.training.routing, searched.candidate
        rng, share = np.random.default_rng([seed, 21]), _share_of_equal_cost(old)
        size = round(share * np.mean([len(one.block.rows) for one in old.blocks]))
        n_blocks = min(len(routing.sizes), round(len(old.blocks) / share))
        layouts = []
        for members in map(np.sort, np.array_split(rng.permutation(len(routing.sizes)), n_blocks)):
            rivals = rng.choice(len(routing.subclasses), size, False)
            rivals = rivals[~np.isin(routing.subclasses[rivals], members)]
            rivals = rivals[: max(0, size - routing.sizes[members].sum())]
            queries = np.concatenate([routing.queries[one] for one in members])
            layouts.append(BlockLayout(members, rivals, queries))
        with progress.step("Training blind blocks"):
            blocks = list(training.train_all(layouts))
        return replace(searched, candidate=BlockCandidate(training, blocks, old.classes))


def _share_of_equal_cost(searched: BlockCandidate) -> float:
    """The size of blind blocks, over that of the searched ones."""
    training, routing = searched.shared, searched.shared.routing
    queries = within_reach(routing.shortlist, routing.reach).sum(axis=1)
    probes, views = training.roles.X[:: 1 + len(queries) // 100], training.similarities
    width = sum(one(probes).size for one in views) / probes.shape[0]
    columns = np.mean([len(one.block.classes) for one in searched.blocks])
    work, share = searched.blocks_asked * (width + len(views) * columns), 1.0
    for _ in range(20):  # Smaller blocks have fewer columns, and a row asks more of them.
        count, n_classes = len(searched.blocks) / share, training.roles.n_classes
        asked = np.mean(count * (1 - (1 - 1 / count) ** queries))
        columns = n_classes * -np.expm1(-len(routing.sizes) / count / n_classes)
        share = min(1.0, float(share * work / asked / (width + len(views) * columns)) ** 0.5)
    return share
