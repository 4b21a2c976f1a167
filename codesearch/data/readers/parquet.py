"""Stream a Parquet file."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from codesearch.core.errors import InputError
from codesearch.data.formats.files import check_bytes, check_shape, import_extra
from codesearch.data.readers.table import CHUNK_CELLS, Table, distinct_names


def parquet_table(path: Path) -> Table:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    with path.open("rb") as stream:
        file = parquet.ParquetFile(stream)
        schema, metadata = file.schema_arrow, file.metadata
    for column in schema:
        if arrow.types.is_nested(column.type):
            raise InputError(
                f"The column {column.name!r} holds lists or records. Save the table again with "
                "one value in each cell."
            )
    is_number = (arrow.types.is_integer, arrow.types.is_floating, arrow.types.is_decimal)
    numeric = [any(test(kind) for test in is_number) for kind in schema.types]

    def values(column: Any, as_number: bool) -> Any:
        if as_number:
            return column.cast(arrow.float64(), safe=False).to_numpy(zero_copy_only=False)
        if arrow.types.is_boolean(column.type):
            cells = [None if flag is None else str(flag) for flag in column.to_pylist()]
        else:
            cells = column.cast(arrow.string()).to_pylist()
        return pd.Series(cells, dtype=object)

    def chunks(as_typed: Collection[int]) -> Iterator[Any]:
        with path.open("rb") as stream:
            size = max(CHUNK_CELLS // len(schema), 1)
            for batch in parquet.ParquetFile(stream).iter_batches(size):
                exact = {at for at in as_typed if not arrow.types.is_floating(schema.types[at])}
                yield pd.DataFrame(
                    {
                        at: values(column, numeric[at] and at not in exact)
                        for at, column in enumerate(batch.columns)
                    }
                )

    def check_size() -> None:
        check_shape(path, (metadata.num_rows, len(schema)), 8)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_bytes(path, sum(group.total_byte_size for group in groups))

    first = next(chunks(()), pd.DataFrame()).head(20).fillna(float("nan"))
    return Table(
        distinct_names(schema.names),
        True,
        first.to_numpy(dtype=object).tolist(),
        chunks,
        declared_text={
            at for at, kind in enumerate(schema.types) if arrow.types.is_dictionary(kind)
        },
        check_size=check_size,
    )
