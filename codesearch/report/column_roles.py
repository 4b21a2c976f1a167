"""What each of the user's columns was taken for, and the flag that changes that."""

from collections import defaultdict
from typing import Any

from codesearch.data.preprocessing import Preprocessor

CHANGED_BY = {
    "number": "--category",
    "category": "--text",
    "number code": "--keep: a number",
    "text": "--category; --encoder adds meaning",
    "text, encoded": "--drop",
    "date": "--category",
    "month": "--category",
    "duration": "--category",
    "ID, looked up": "--keep: a feature",
    "left out": "--keep",
}


def column_roles(preprocessor: Preprocessor, layout: dict[str, Any]) -> dict[str, list[str]]:
    """The names of the columns of each kind; nothing if all are numbers."""
    kinds = dict.fromkeys(preprocessor.numeric.tolist(), "number")
    for at, values in preprocessor.categories.items():
        kinds[at] = (
            "number code" if at in preprocessor.coded else "category" if values else "left out"
        )
    for one in preprocessor.derived:
        kinds[one.position] = "text, encoded" if one.kind == "encoded" else one.kind
    kinds |= dict.fromkeys(preprocessor.ignored, "left out")
    kinds |= {} if preprocessor.subject is None else {preprocessor.subject: "ID, looked up"}
    if set(kinds.values()) == {"number"} and not layout.get("columns"):
        return {}
    names, roles = preprocessor.input_names, defaultdict(list)
    for at in sorted(kinds):
        roles[kinds[at]].append(names[at])
    used = {*names, layout.get("target"), *layout.get("roles", ())}
    roles["left out"] += [name for name in layout.get("columns", ()) if name not in used]
    found = {kind: roles[kind] for kind in CHANGED_BY if roles[kind]}
    return found if list(found) != ["number"] else {}
