"""Read data files as people save them."""

from codesearch.data.readers.dataset import Dataset, Layout, ReadOptions
from codesearch.data.readers.examples import EXAMPLES, example_dataset
from codesearch.data.readers.reading import read_chunks, read_dataset, read_labelled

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
