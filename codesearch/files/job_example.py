"""Generated job titles, coded into a made-up classification of three levels."""

from typing import Any

import numpy as np

# Each sector has its trades. A trade's first word is in its title, and people use the others too.
_SECTORS = {
    "Food": "bakery bread pastry|dairy cheese milk|brewery beer malt|meat butchery sausage|"
    "catering canteen kitchen",
    "Building": "roofing tile slate|plumbing pipe drain|masonry brick stone|"
    "carpentry joinery timber|glazing window glass",
    "Transport": "railway train signal|aviation aircraft airport|shipping harbour ferry|"
    "haulage lorry freight|postal mail parcel",
    "Health": "dental teeth orthodontic|pharmacy medicine dispensary|radiology x-ray scanner|"
    "ambulance emergency paramedic|optical spectacles lens",
    "Land": "forestry timber woodland|fishery salmon trawler|orchard fruit apple|"
    "livestock cattle sheep|vineyard wine grape",
    "Industry": "foundry casting furnace|textile weaving loom|printing press bindery|"
    "plastics moulding polymer|ceramics pottery tile",
}
_ROLES = (
    "manager director head chief",
    "supervisor foreman overseer leader",
    "technician mechanic fitter repairer",
    "operator worker hand attendant",
    "inspector tester checker auditor",
    "clerk administrator bookkeeper secretary",
    "seller salesperson rep dealer",
    "instructor trainer teacher tutor",
)
_FILLERS = [
    "senior",
    "junior",
    "trainee",
    "night",
    "part-time",
    "freelance",
    "assistant",
    "acting",
    "relief",
]
_FORMS = "{0} {1}", "{1}, {0}", "{1} in {0}", "{1} ({0})"


def example_jobs(n_rows: int = 10_000, seed: int = 0) -> tuple[Any, Any]:
    """Two data frames: rows of `job` and `code`, and their scheme of 240 occupations.

    As in real data, a few codes are common and many rare. Texts repeat and have typing errors,
    some are too vague for a full code, and a few were coded wrongly.
    """
    import pandas as pd

    scheme, leaves, roles = [], [], [one.split() for one in _ROLES]
    for first, (sector, trades) in enumerate(_SECTORS.items(), 1):
        scheme.append((f"{first}", "", sector))
        for second, words in enumerate(map(str.split, trades.split("|")), 1):
            scheme.append((group := f"{first}{second}", f"{first}", words[0].capitalize()))
            for third, role in enumerate(roles, 1):
                scheme.append((f"{group}{third}", group, f"{words[0].capitalize()} {role[0]}"))
                leaves.append((f"{group}{third}", sector.lower(), words, role))
    odds = 1 / (5 + np.random.default_rng(0).permutation(len(leaves)))
    rng = np.random.default_rng(seed)

    def usual(words: list[str]) -> str:
        return words[int(len(words) * rng.random() ** 2)]

    rows = []
    for at in rng.choice(len(leaves), n_rows, p=odds / odds.sum()):
        code, sector, words, role = leaves[at]
        trade = sector if rng.random() < 0.06 else usual(words)
        text = usual(list(_FORMS)).format(trade, "staff" if rng.random() < 0.12 else usual(role))
        if rng.random() < 0.4:
            text = f"{rng.choice(_FILLERS)} {text}"
        if rng.random() < 0.25:
            text = text[: (slip := rng.integers(1, len(text)))] + text[slip + 1 :]
        rows.append((text, leaves[rng.integers(len(leaves))][0] if rng.random() < 0.01 else code))
    return pd.DataFrame(rows, columns=["job", "code"]), pd.DataFrame(
        scheme, columns=["code", "parent", "title"]
    )
