"""The stated limits. Input past one of them is refused before its memory is taken."""

MAX_ROWS = 50_000_000
MAX_FEATURES = 10_000_000
MAX_CLASSES = 20_000
MAX_DENSE_CLASSES = 2_000  # of a code in which every column answers every row
MAX_TEXT_CHARACTERS = 5_000  # that are read of one cell of text
MAX_LEVELS = 20  # of a scheme
MAX_COLUMNS = 50_000
MAX_LDA_COLUMNS = 2_000
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_EXPORTED_BYTES = 2**28

DEFAULT_MEMORY = 2**30
