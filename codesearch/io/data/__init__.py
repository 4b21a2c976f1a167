"""Read data files as people save them."""

from codesearch.io.data.dataset import Dataset, Layout, ReadOptions
from codesearch.io.data.examples import EXAMPLES, example_dataset
from codesearch.io.data.reading import read_chunks, read_dataset, read_labelled

__all__ = [
    "EXAMPLES",
    "Dataset",
    "Layout",
    "ReadOptions",
    "example_dataset",
    "read_chunks",
    "read_dataset",
    "read_labelled",
]
