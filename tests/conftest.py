import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and files. Tests that need it skip when it is absent."""
    default = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("CODESEARCH_SHARED", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder
