"""Fills the templates of the HTML pages. Those without pictures need no matplotlib."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from codesearch.files.atomic import atomic_write
from codesearch.report import decision_words, words
from codesearch.storage.run_record import AcceptanceFacts, UpdateFacts


def write_page(path: Path, template: str, **values: Any) -> None:
    """Every value is escaped."""
    page = _templates().get_template(template).render(**values)
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace").decode())


def write_update_page(
    path: Path, facts: UpdateFacts, acceptance: AcceptanceFacts | None, titles: dict[str, str]
) -> None:
    """The report of an updated model."""
    write_page(
        path,
        "update.html",
        title=Path(facts.data).name,
        facts=facts,
        acceptance=acceptance,
        titles=titles,
    )


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("codesearch.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.globals |= {"words": words, "decision_words": decision_words}
    return templates
