"""Step logs with a row for each step: CSV, TSV, JSON lines, Parquet, or a table in memory."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from adaptlam.data import columnar, containers, episodes, names, roles
from adaptlam.data.budget import Budget
from adaptlam.data.episodes import flags
from adaptlam.data.episodes.log import Log
from adaptlam.data.formats.table import delimited, json_lines, nested, text
from adaptlam.data.formats.table.cells import Cells
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind, Columns


def matches(path: Path, encoding: str | None = None) -> bool:
    return containers.head(path).startswith(columnar.PARQUET) or text.matches(path, encoding)


def read(
    path: Path, mapping: Columns, action_kind: ActionKind | None, encoding: str | None
) -> Transitions:
    if containers.head(path).startswith(columnar.PARQUET):
        log = parquet_log([path], mapping, "a Parquet table")
    else:
        log = _text_log(text.read(path, encoding), mapping)
    return episodes.transitions(log, action_kind)


def _text_log(content: bytes, mapping: Columns) -> Log:
    if json_lines.matches(content):
        return _json_log([json_lines.read(content, mapping)], [""], mapping)
    table = delimited.read(content, mapping)
    log = _log("a table of text", table.roles, table.columns, table.where)
    log.dropped |= table.dropped
    return log


def is_frame(data: object) -> bool:
    """A pandas or Polars DataFrame, or an Arrow table."""
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def read_frame(frame: Any, mapping: Columns, action_kind: ActionKind | None) -> Transitions:
    import pyarrow as pa

    try:
        table = pa.table(frame)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"The table cannot be read ({error}). Store numbers in it.") from None
    log = _arrow_log("a table in memory", table.schema, table, "row {}".format, mapping)
    return episodes.transitions(log, action_kind)


def in_number_order(files: Iterable[Path]) -> list[Path]:
    """With part-10 after part-9, and without the hidden files that some systems add."""

    def key(file: Path) -> str:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(file))

    return sorted((file for file in files if not file.name.startswith(".")), key=key)


def parquet_log(files: Sequence[Path], mapping: Columns, layout: str) -> Log:
    """The rows of these files, one after another. Only the columns with a role are read."""
    titles = [file.name if len(files) > 1 else "" for file in files]
    budget, tables = Budget(), list[Any]()
    for file, title in zip(files, titles, strict=True):
        with text.named(title):
            containers.head(file)
            if not tables:
                schema = columnar.schema(file)
                wanted = schema.names if nested.has_steps(schema) else _used(schema, mapping)
            tables.append(columnar.read(file, wanted, budget))
    table, where = _joined(tables, titles, "row {}".format)
    return _arrow_log(layout, schema, table, where, mapping)


def json_log(files: Sequence[Path], mapping: Columns, encoding: str | None) -> Log:
    budget, tables = Budget(), []
    for file in files:
        with text.named(file.name):
            content = text.read(file, encoding)
            budget.spend(file.name, [len(content)], 1)
            tables.append(json_lines.read(content, mapping))
    return _json_log(tables, [file.name for file in files], mapping)


def _json_log(tables: list[Any], titles: list[str], mapping: Columns) -> Log:
    table, where = _joined(tables, titles, lambda row: f"record {row + 1}")
    return _arrow_log("JSON lines", table.schema, table, where, mapping)


def _joined(
    tables: list[Any], titles: list[str], within: Callable[[int], str]
) -> tuple[Any, Callable[[int], str]]:
    """One table, and a name for each of its rows from its file's title and its place `within`."""
    import pyarrow as pa

    starts = np.cumsum([0, *map(len, tables)])

    def where(row: int) -> str:
        file = int(np.searchsorted(starts, row, "right")) - 1
        return within(row - starts[file]) + f" of {titles[file]}" * bool(titles[file])

    if len(tables) == 1:
        return tables[0], where
    try:
        return pa.concat_tables(tables, promote_options="permissive"), where
    except pa.ArrowException as error:
        raise InputError(f"Its files have different columns ({error}). Name one file.") from None


def _roles(schema: Any, mapping: Columns) -> roles.Roles:
    """Encoded pictures, as Hugging Face stores them, get no role."""
    import pyarrow as pa

    if schema.names == ["item"]:
        raise InputError(
            "It holds RLlib's packed episodes, which only RLlib can read. Record it with "
            "output_write_episodes=False and output_compress_columns=[]."
        )
    structs = (field for field in schema if pa.types.is_struct(field.type))
    if not (pictures := [f.name for f in structs if f.type.get_field_index("bytes") >= 0]):
        return roles.of_table(schema.names, mapping)
    found = roles.of_table(
        schema.names, mapping | {"ignore": (*mapping.get("ignore", ()), *pictures)}
    )
    found.warnings.append(
        f"Encoded images are not read, and were left out: {names.listed(pictures)}."
    )
    return found


def _used(schema: Any, mapping: Columns) -> list[str]:
    found = _roles(schema, mapping)
    return [found.header[place] for place in found.used]


def _arrow_log(
    layout: str, schema: Any, table: Any, where: Callable[[int], str], mapping: Columns
) -> Log:
    """`schema` has all the file's columns, and `table` at least those with a role."""
    import pyarrow as pa

    if not table.num_rows:
        raise InputError("The table has no rows. Export it again.")
    records = None
    with containers.damage_reported(pa.ArrowException):
        if nested.has_steps(schema):
            table, records = nested.steps(table)
            schema = table.schema
        found = _roles(schema, mapping)
        columns = {place: table[found.header[place]] for place in found.used}
        if records is None and nested.has_batches(found, columns):
            columns, records = nested.unbatched(found, columns, where)
        if records is None:
            return _log(layout, found, columns, where)
        log = _log(
            f"{layout}, with many steps in a row", found, columns, nested.within(records, where)
        )
    if "episode" not in log and "step" not in log and "next_observations" not in log:
        log["cut"] = np.append(np.diff(records) != 0, True)
        log.rules.append("Each row of the file is an episode.")
    return log


def _log(
    layout: str, found: roles.Roles, columns: dict[int, Any], where: Callable[[int], str]
) -> Log:
    cells = Cells(found, columns, where)
    log = Log(layout, found, cells.read, where, is_table=True)
    log.warnings += cells.warnings
    # LeRobot keeps its flag set while the recording of a finished task goes on.
    if (log.key("episode"), log.key("step")) == ("episode_index", "frame_index"):
        flags.keep_on_last_rows(log)
    return log
