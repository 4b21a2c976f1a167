"""The small data sets that come with scikit-learn."""

from codesearch.core.errors import InputError
from codesearch.data.readers.dataset import Dataset

EXAMPLES = ("digits", "iris", "wine")


def example_dataset(name: str) -> Dataset:
    if name not in EXAMPLES:
        raise InputError(f"There is no example {name!r}. Choose one of {', '.join(EXAMPLES)}.")
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    return Dataset(bunch.data, bunch.target_names[bunch.target])
