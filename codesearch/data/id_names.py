"""The names that columns of IDs and row numbers often have."""

import re

_SOURCES = (
    "patient|subject|participant|person|speaker|writer|user|customer|animal|specimen|device|"
    "recording|session|trial|batch|serial"
)
ID_NAME = re.compile(rf"(.* )?(id|uuid)|({_SOURCES}) ?(id|number|no|nr|num|code)|id (number|no|nr)")
_ROW_NAME = re.compile(
    r"#|no|nr|idx|index|row|unnamed \d+|index level \d+|(row|sample|record|case) (number|no|nr|num)"
)
SOURCE_NAME = re.compile(rf"({_SOURCES})( name)?")


def has_id_name(name: str) -> bool:
    """Whether it is a name that IDs and row numbers often have."""
    return any(pattern.fullmatch(words_of(name)) for pattern in (ID_NAME, _ROW_NAME))


def words_of(name: str) -> str:
    """The words of a name in lower case, as "patient id" for PatientID."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced)).lower()
