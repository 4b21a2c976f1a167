"""The views by name, and the way in for a user's own."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError
from codesearch.core.names import STANDARD, VIEWS
from codesearch.core.own_parts import OWN
from codesearch.data.preprocessing import Preprocessor
from codesearch.learners.views.linear import WeightedView, WhitenedView
from codesearch.learners.views.own_view import OwnView
from codesearch.learners.views.ranked import CurvedView, RankedView
from codesearch.learners.views.view import BaseView, StandardView, View

_BUILT_IN: dict[str, Callable[[], BaseView]] = {
    STANDARD: StandardView,
    "ranked": RankedView,
    "whitened": WhitenedView,
    "curved": CurvedView,
    "weighted": WeightedView,
}
_PRESETS = {"auto": VIEWS, "none": (STANDARD,)}


def available_views(setting: Any = None) -> dict[str, BaseView]:
    """The unfitted views that a `views` setting allows, ours first. None is all of ours."""
    if isinstance(setting, str | None):
        setting = ("auto" if setting is None else setting).split(",")
    items = list(setting) if isinstance(setting, Iterable) else [setting]
    names = [item.strip() for item in items if isinstance(item, str)] if items else [STANDARD]
    for name in names:
        check_choice("A view", name, [*VIEWS, *(_PRESETS if len(names) == 1 else ())])
    wanted = _PRESETS.get("".join(names), names)
    views = {name: built_in_view(name) for name in VIEWS if name in wanted}
    for item in items:
        if not isinstance(item, str):
            _check_own(item, taken=[*VIEWS, *_PRESETS, *views])
            views[item.name] = OwnView(item)
    return views


def usual_views(is_pooled: bool) -> dict[str, BaseView]:
    """The weighted view is the cheapest to predict in, but adds nothing beside the curved one."""
    left_out = "weighted" if is_pooled else "curved"
    return {name: built_in_view(name) for name in VIEWS if name != left_out}


def built_in_view(name: str) -> BaseView:
    """The unfitted view of this name."""
    check_choice("The view", name, VIEWS)
    return _BUILT_IN[name]()


def restored_view(name: str, state: dict[str, Array], preprocessor: Preprocessor) -> BaseView:
    """From what a saved model holds. A user's own cannot transform until its code is back."""
    view = OwnView() if OWN in state else built_in_view(name)
    return replace(view, preprocessor=preprocessor).restored(state, preprocessor.n_features_out)


def _check_own(view: Any, taken: list[str]) -> None:
    name = getattr(view, "name", None)
    has_methods = all(
        callable(getattr(view, one, None)) and getattr(type(view), one, None) is not vars(View)[one]
        for one in ("fit", "transform")
    )
    if isinstance(view, type) or not (has_methods and isinstance(name, str) and name.strip()):
        raise InputError(
            f"A view is {view!r}. Give one of {', '.join(VIEWS)}, or an object (not its class) "
            "with a name, fit and transform."
        )
    if name in taken:
        raise InputError(f"The name {name!r} of your view is taken. Give it another.")
    check_choice(f"The kernel of the view {name!r}", OwnView(view).kernel, ("rbf", "laplacian"))
