"""Stream a Parquet file, or a folder of its parts."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from codesearch.core.errors import InputError
from codesearch.files.formats.files import check_bytes, check_shape, import_extra
from codesearch.files.table import CHUNK_CELLS, Table, distinct_names


def parquet_table(path: Path) -> Table:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    compute = import_extra("pyarrow.compute", "parquet")
    folder = parquet.ParquetDataset(path.resolve()) if path.is_dir() else None
    parts = [part.physical_schema for part in folder.fragments] if folder else []
    parts = parts or [parquet.read_schema(path.resolve())]
    schema = _unified(arrow, [*parts, folder.schema], path) if folder else parts[0]

    def batches(size: int, columns: list[str] | None = None) -> Iterator[Any]:
        if folder is None:
            with path.open("rb") as stream:
                file = parquet.ParquetFile(stream, pre_buffer=False)  # or it keeps all it has read
                yield from file.iter_batches(size, columns=columns)
            return
        # One row group at a time: Arrow's own scan reads ahead without bound.
        for group in (group for part in folder.fragments for group in part.split_by_row_group()):
            yield from group.to_table(schema, columns).to_batches(size)

    index = [n for part in parts for n in (part.pandas_metadata or {}).get("index_columns", ())]
    columns: list[tuple[int, int | None]] = []
    names, left_out = [], {}
    for at, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True)):
        if length := _vector_length(arrow, kind, batches(1024, [name])):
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
        for batch in batches(max(CHUNK_CELLS // len(names), 1)):
            arrays = (
                batch[at] if place is None else compute.list_element(batch[at], place)
                for at, place in columns
            )
            yield pd.DataFrame(
                {at: _cells(arrow, a, at in as_typed) for at, a in enumerate(arrays)}
            )

    def check_size() -> None:
        files = list(map(parquet.read_metadata, folder.files if folder else [path.resolve()]))
        check_shape(path, (sum(part.num_rows for part in files), len(names)), 8)
        groups = (part.row_group(at) for part in files for at in range(part.num_row_groups))
        check_bytes(path, sum(group.total_byte_size for group in groups))

    kinds = [schema.types[at] for at, _ in columns]
    return Table(
        distinct_names(names),
        True,
        next(chunks(()), pd.DataFrame()).head(20).to_numpy(dtype=object).tolist(),
        chunks,
        declared_text={at for at, kind in enumerate(kinds) if arrow.types.is_dictionary(kind)},
        left_out=left_out,
        check_size=check_size,
    )


def _unified(arrow: Any, schemas: list[Any], path: Path) -> Any:
    """Return every part's columns, the widest part's first. The last schema has the folders'."""
    kinds: dict[str, list[Any]] = {}
    for schema in [max(schemas[:-1], key=len), *schemas]:
        for field in schema:
            kinds.setdefault(field.name, []).append(field.type)
    return arrow.schema({name: _common(arrow, name, own, path) for name, own in kinds.items()})


def _common(arrow: Any, name: str, kinds: list[Any], path: Path) -> Any:
    """Return a type that holds all of these. Text holds numbers too, as it does in a CSV file."""
    kinds = list(dict.fromkeys(kinds))
    schemas = [arrow.schema({name: kind}) for kind in kinds]
    try:
        return arrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except arrow.ArrowException:
        if not any(map(arrow.types.is_nested, kinds)):
            return arrow.string()
        raise InputError(
            f"The parts of {path} disagree on column {name!r}, which is "
            f"{' or '.join(map(str, kinds))}. Save them with one type for it."
        ) from None


def _is_number(arrow: Any, kind: Any) -> bool:
    types = arrow.types
    return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)


def _vector_length(arrow: Any, kind: Any, batches: Iterator[Any]) -> int:
    """Return the length of a column's lists if they are equally many numbers, and 0 if not."""
    if "list<" not in str(kind)[:16] or not _is_number(arrow, kind.value_type):
        return 0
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
