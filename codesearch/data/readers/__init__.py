"""Read data files as people save them."""

from codesearch.data.readers.dataset import Chunk, Dataset, Layout
from codesearch.data.readers.examples import example_dataset
from codesearch.data.readers.reading import (
    read_chunks,
    read_chunks_with_cells,
    read_dataset,
    read_labelled,
)
