"""Stream a Parquet file, or a folder of its parts."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from codesearch.data.formats.files import check_bytes, check_shape, import_extra
from codesearch.data.readers.table import CHUNK_CELLS, Table, distinct_names


def parquet_table(path: Path) -> Table:
    arrow, datasets = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.dataset"))
    parts = datasets.dataset(path.resolve(), format="parquet", partitioning="hive")
    index = (parts.schema.pandas_metadata or {}).get("index_columns", ())
    columns: list[tuple[int, int | None]] = []
    names, left_out = [], {}
    for at, (name, kind) in enumerate(zip(parts.schema.names, parts.schema.types, strict=True)):
        if length := _vector_length(arrow, parts, at):
            columns += [(at, place) for place in range(length)]
            names += [f"{name}[{place}]" for place in range(length)]
            continue
        if name in index:
            left_out[len(names)] = "it is the pandas index"
        elif arrow.types.is_nested(kind):
            left_out[len(names)] = "it holds records, or lists other than equally many numbers"
        columns.append((at, None))
        names.append(name)

    def chunks(as_typed: Collection[int]) -> Iterator[Any]:
        for batch in _batches(parts, max(CHUNK_CELLS // len(names), 1)):
            arrays = (
                batch[at] if place is None else arrow.compute.list_element(batch[at], place)
                for at, place in columns
            )
            yield pd.DataFrame(
                {at: _cells(arrow, a, at in as_typed) for at, a in enumerate(arrays)}
            )

    def check_size() -> None:
        check_shape(path, (parts.count_rows(), len(names)), 8)
        groups = (group for part in parts.get_fragments() for group in part.row_groups)
        check_bytes(path, sum(group.total_byte_size for group in groups))

    kinds = [parts.schema.types[at] for at, _ in columns]
    return Table(
        distinct_names(names),
        True,
        next(chunks(()), pd.DataFrame()).head(20).to_numpy(dtype=object).tolist(),
        chunks,
        declared_text={at for at, kind in enumerate(kinds) if arrow.types.is_dictionary(kind)},
        left_out=left_out,
        check_size=check_size,
    )


def _batches(parts: Any, size: int, columns: list[str] | None = None) -> Iterator[Any]:
    # Reading ahead would hold most of a file in memory.
    return parts.to_batches(columns, batch_size=size, batch_readahead=0, fragment_readahead=0)


def _is_number(arrow: Any, kind: Any) -> bool:
    types = arrow.types
    return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)


def _vector_length(arrow: Any, parts: Any, at: int) -> int:
    """Return the length of a column's lists if they are equally many numbers, and 0 if not."""
    field = parts.schema.field(at)
    if "list<" not in str(field.type)[:16] or not _is_number(arrow, field.type.value_type):
        return 0
    batches = _batches(parts, 1024, [field.name])
    lengths = {n for batch in batches for n in batch[0].value_lengths().drop_null().to_pylist()}
    return lengths.pop() if len(lengths) == 1 else 0


def _cells(arrow: Any, column: Any, as_typed: bool) -> Any:
    if arrow.types.is_floating(column.type) or (_is_number(arrow, column.type) and not as_typed):
        return column.cast(arrow.float64(), safe=False).to_numpy(zero_copy_only=False)
    try:
        cells = column if arrow.types.is_boolean(column.type) else column.cast(arrow.string())
    except arrow.ArrowException:  # lists, records, and bytes that are not text
        cells = column
    return pd.Series([None if c is None else str(c) for c in cells.to_pylist()], dtype=object)
