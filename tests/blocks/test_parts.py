"""Each part of a routed code, against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from codesearch.model.routed.router import Router
from codesearch.model.routed.similarity import Similarity
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.fitting import design_blocks
from codesearch.training.routed.loop import BlockProduct, BlockSearch
from codesearch.training.routed.moves import Proposals
from codesearch.training.routed.plan import BlockPlan
from codesearch.training.routed.subclasses import subclasses_of
from codesearch.training.routed.views import Ascent, FeatureKinds, Likelihood, learn_views
from codesearch.training.samples import prepare_samples

SMALL = BlockPlan(block_rows=60, rival_rows=15, n_named=6, max_moves=60, patience=3)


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


def test_the_views_gradients_match_finite_differences(many, monkeypatch):
    """Each view's gradient is taken along a random direction, against the loss itself."""
    roles, losses, checked = designed(many).training.roles, [], []
    of, rng = Likelihood.of, np.random.default_rng(0)

    def recording(exponents, classes, ridge):
        losses.append(of(exponents.astype(np.float64), classes, ridge))
        return losses[-1]

    def run(self, start, rates, draw, gradient):
        values, rows = [one + rng.normal(0, 0.05, one.shape) for one in start], draw()
        for at, slope in enumerate(gradient(values, rows)):
            step = 3e-3 * rng.normal(size=slope.shape)
            for sign in (1, -1):
                gradient(
                    [
                        one + sign * step * (n == at) if n == at else one
                        for n, one in enumerate(values)
                    ],
                    rows,
                )
            checked.append(((losses[-2].loss - losses[-1].loss) / 2, np.vdot(slope, step)))
        return start

    monkeypatch.setattr(Likelihood, "of", recording)
    monkeypatch.setattr(Ascent, "run", run)
    learn_views(roles, FeatureKinds(np.ones(7)), rng, 1, np.inf)
    assert len(checked) == 6
    np.testing.assert_allclose(*zip(*checked, strict=True), rtol=0.03, atol=2e-6)


@pytest.mark.parametrize("has_groups", [False, True])
def test_a_blocks_held_out_margins_equal_retraining(many, has_groups):
    design = designed(many, np.arange(360) % 40 if has_groups else None)
    training, trained = design.training, design.candidate.blocks[0]
    roles, view, shortlist = training.roles, training.similarities[0], training.routing.shortlist
    groups, points = roles.groups if has_groups else np.arange(360), view(roles.X)
    gram = view.kernel(view.distances(points, points, np.float64)).astype(np.float64)
    askers = trained.questions // shortlist.classes.shape[1]
    assert 0 < np.isin(askers, trained.block.rows).mean() < 1
    expected = []
    for row, named in zip(askers, shortlist.classes.flat[trained.questions], strict=True):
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
            kept = [one.block.subclasses for one in design.candidate.blocks if one not in move.old]
            seats = np.bincount(np.concatenate([*kept, *move.new]))
            assert len(seats) == len(design.training.routing.sizes)
            assert seats.min() == 1
            assert seats.max() == 1 + (kind == "overlap")


def test_the_search_lowers_the_objective_and_its_running_terms_are_exact(many):
    design, objective = designed(many), BlockProduct({"error": 1, "distance": 0.02, "delta": 0.02})
    candidate, first = design.candidate, objective(design.candidate)
    search = BlockSearch(candidate, design.training, SMALL, objective)
    search.run(np.inf)
    assert 0 < search.kept.total() < search.tried.total() <= SMALL.max_moves
    fresh = BlockCandidate(design.training, candidate.blocks, candidate.classes)
    fresh.decoder = candidate.decoder
    assert objective(fresh) == pytest.approx(search.score, rel=1e-4)
    assert search.score < first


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
    matrix, classes, expected = candidate.matrix.toarray(), design.training.roles.classes, []
    for block in (one.block for one in candidate.blocks):
        present = np.isin(np.arange(30), classes[block.rows])
        expected += [np.where(np.arange(30) == own, 1, -1 * present) for own in block.classes]
    assert np.array_equal(matrix.T, expected)
    assert (matrix == -1).any(axis=0).all()
    opposed = (matrix[:, None] * matrix < 0).sum(axis=2)
    assert candidate.min_distance == opposed[np.triu_indices(30, 1)].min()
