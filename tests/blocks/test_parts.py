"""Each part of a routed code, against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from codesearch.model.routed.router import Router
from codesearch.model.routed.similarity import Similarity
from codesearch.search.params import Limits, SearchParams
from codesearch.search.state import SearchState
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.fitting import design_blocks
from codesearch.training.routed.moves import Proposals
from codesearch.training.routed.plan import BlockPlan
from codesearch.training.routed.problem import BlockProblem
from codesearch.training.routed.subclasses import subclasses_of
from codesearch.training.routed.views import FeatureKinds, learn_views
from codesearch.training.samples import prepare_samples
from codesearch.training.searching import new_search, run_search
from codesearch.training.settings import Settings

SMALL = BlockPlan(block_rows=60, rival_rows=15, n_named=6, max_moves=60)


def designed(many, groups=None):
    (X, y), rng = many(30, 12), np.random.default_rng(0)
    samples = prepare_samples(
        X + rng.normal(0, 0.5, X.shape), y, scale=True, merge=True, groups=groups
    )
    return design_blocks(samples, SMALL, seed=0, n_threads=1)


@pytest.mark.parametrize("seed", range(4))
def test_the_router_names_the_classes_of_the_nearest_centres(seed):
    rng = np.random.default_rng(seed)
    classes = np.sort(np.r_[np.arange(40), rng.integers(40, size=700)])
    # From seed 2 on, tight clusters lie far apart, which single precision cannot resolve.
    offsets = (seed > 1) * 1e3 * rng.integers(3, size=(1040, 1))
    centres, points = np.split((rng.normal(size=(1040, 3)) + offsets).astype(np.float32), [740])
    shortlist = Router(centres, classes).with_floor().shortlist(points, 5)
    distances = cdist(points, centres)
    by_class = np.minimum.reduceat(distances, np.searchsorted(classes, np.arange(40)), axis=1)
    found = np.take_along_axis(distances, shortlist.subclasses, 1)
    np.testing.assert_allclose(found, np.sort(by_class)[:, :5], atol=1e-3)
    assert (classes[shortlist.subclasses] == shortlist.classes).all()
    assert all(len(set(row)) == 5 for row in shortlist.classes)


def test_linear_scores_count_with_the_routers_distances():
    rng = np.random.default_rng(0)
    classes, behind = np.repeat(np.arange(300), 2), rng.random((333, 300), np.float32)
    centres, points = np.split(rng.normal(size=(933, 3)).astype(np.float32), [600])
    router = Router(centres, classes, penalty=2.5).with_floor()
    shortlist = router.shortlist(points, 5, behind.__getitem__)
    squares = cdist(points, centres, "sqeuclidean") + 2.5 * behind[:, classes]
    expected = np.argsort(squares.reshape(333, 300, 2).min(axis=2))[:, :5]
    assert np.mean(shortlist.classes == expected) > 0.995
    assert np.array_equal(shortlist.shortfalls, np.take_along_axis(behind, shortlist.classes, 1))


@pytest.mark.parametrize(
    ("similarity", "metric"),
    [
        (Similarity(gamma=0.3), "euclidean"),
        (Similarity(power=2, gamma=0.3), "sqeuclidean"),
        (Similarity(scales=np.ones(5, np.float32), gamma=0.3), "cityblock"),
    ],
)
def test_kernels(similarity, metric):
    left, right = np.split(100 + np.random.default_rng(0).normal(size=(50, 5)), [13])
    found = similarity.kernel(similarity.distances(similarity(left), similarity(right)))
    np.testing.assert_allclose(found, np.exp(-0.3 * cdist(left, right, metric)), atol=1e-4)


def test_subclasses_are_small_and_pure_also_for_equal_rows():
    classes = np.repeat([0, 1, 2], [3000, 200, 1])
    points = np.random.default_rng(0).normal(size=(3201, 4)) * (classes != 1)[:, None]
    subclasses = subclasses_of(points.astype(np.float32), classes)
    assert 0 < np.bincount(subclasses).min() <= np.bincount(subclasses).max() <= 60
    assert len(set(zip(subclasses, classes, strict=True))) == subclasses.max() + 1


@pytest.mark.parametrize("has_groups", [False, True])
def test_a_blocks_held_out_margins_equal_retraining(many, has_groups):
    design = designed(many, np.arange(360) % 40 if has_groups else None)
    training, trained = design.training, design.candidate.blocks[0]
    roles, view, shortlist = training.roles, training.similarities[0], training.routing.shortlist
    groups, points = roles.groups if has_groups else np.arange(360), view(roles.X)
    gram = view.kernel(view.distances(points, points, np.float64)).astype(np.float64)
    query_rows = trained.queries // shortlist.classes.shape[1]
    assert 0 < np.isin(query_rows, trained.block.rows).mean() < 1
    expected = []
    for row, named in zip(query_rows, shortlist.classes.flat[trained.queries], strict=True):
        rows = trained.block.rows[groups[trained.block.rows] != groups[row]]
        system = gram[np.ix_(rows, rows)] + view.ridge * np.eye(len(rows))
        expected.append(gram[row, rows] @ np.linalg.solve(system, roles.classes[rows] == named))
    np.testing.assert_allclose(trained.outputs.held_out[0], expected, atol=3e-3)


def test_every_move_keeps_each_subclass_in_one_block_or_two(many):
    design = designed(many)
    proposals = Proposals(design.candidate, design.training, SMALL.block_rows)
    for kind in Proposals.KINDS:
        moves = list(getattr(proposals, kind)())
        assert moves, kind
        for move in moves:
            kept = [
                one.block.subclasses
                for at, one in enumerate(design.candidate.blocks)
                if at not in move.old
            ]
            memberships = np.bincount(np.concatenate([*kept, *move.new]))
            assert len(memberships) == len(design.training.routing.sizes)
            assert memberships.min() == 1
            assert memberships.max() == 1 + (kind == "overlap")


@pytest.mark.parametrize("method", ["hybrid", "genetic"])
def test_the_search_lowers_the_objective_and_its_running_terms_are_exact(many, method):
    design, settings = designed(many), Settings(method=method)
    problem = BlockProblem(design.candidate, design.training, SMALL, has_own_moves=False)
    limits, state = Limits(max_evaluations=SMALL.max_moves), SearchState(np.random.default_rng(0))
    search = new_search(problem, settings, limits, state, SearchParams(children=4, brood=8))
    first = search.objective(design.candidate)
    run_search(search, [problem.start], settings)
    best = search.population[0]
    assert 1 < state.evaluations <= SMALL.max_moves
    assert method == "genetic" or 0 < problem.kept.total() < problem.tried.total()
    fresh = BlockCandidate(design.training, problem.blocks(best.columns), design.candidate.classes)
    fresh.decoder = design.candidate.decoder
    assert search.objective(fresh) == pytest.approx(best.objectives, rel=1e-4)
    assert best.objectives < first


def test_no_check_rows_label_reaches_a_view_or_a_subclass(many):
    roles = designed(many).training.roles
    moved = replace(roles, X=np.where(roles.is_check[:, None], 0, roles.X))
    views = [
        learn_views(one, FeatureKinds(np.ones(7)), np.random.default_rng(0), 1, np.inf)
        for one in (roles, moved)
    ]
    assert np.array_equal(views[0][0].axes, views[1][0].axes)
    assert np.array_equal(views[0][1].scales, views[1][1].scales)


def test_the_matrix_is_ternary_and_follows_from_its_blocks(many):
    candidate = (design := designed(many)).candidate
    matrix, classes, expected = candidate.matrix, design.training.roles.classes, []
    for block in (one.block for one in candidate.blocks):
        present = np.isin(np.arange(30), classes[block.rows])
        expected += [np.where(np.arange(30) == own, 1, -1 * present) for own in block.classes]
    assert np.array_equal(matrix.T, expected)
    assert (matrix == -1).any(axis=0).all()
    opposed = (matrix[:, None] * matrix < 0).sum(axis=2)
    assert candidate.min_distance == opposed[np.triu_indices(30, 1)].min()
