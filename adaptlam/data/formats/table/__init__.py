"""Logs with a row for each step: CSV, TSV, JSON lines, Parquet, MAT, or a table in memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from adaptlam.data import checks, columnar, containers, names, roles
from adaptlam.data.budget import Budget
from adaptlam.data.episodes import flags
from adaptlam.data.episodes.log import Log, located
from adaptlam.data.formats.table import delimited, json_lines, labels, long, matlab, nested, text
from adaptlam.data.formats.table.cells import Cells, Where
from adaptlam.errors import InputError
from adaptlam.settings.data import ReadSettings

_PICTURE = pa.struct([("bytes", pa.binary())])


def matches(path: Path, encoding: str | None = None) -> bool:
    return _is_parquet(path) or matlab.matches(path) or text.matches(path, encoding)


def _is_parquet(path: Path) -> bool:
    return containers.head(path).startswith(columnar.PARQUET)


def file_log(path: Path, settings: ReadSettings) -> Log:
    if matlab.matches(path):
        return arrow_log("a MAT-file", matlab.read(path, settings.header), settings)
    if _is_parquet(path):
        return arrow_log("a Parquet table", _read(path, settings, Budget()), settings)
    if json_lines.matches(content := text.read(path, settings.encoding)):
        table = json_lines.read(content, lambda header: _wanted(header, settings))
        return arrow_log("JSON lines", table, settings, lambda row: f"record {row + 1}")
    return _text_log(delimited.read(content, settings), settings)


def first_row(path: Path, settings: ReadSettings) -> list[tuple[str, str]]:
    """Each column's title and its first cell, whatever their roles. Arrays have none."""
    if _is_parquet(path):
        return [(title, "") for title in columnar.schema(path).names]
    if (
        containers.matches(path)
        or matlab.matches(path)
        or not text.matches(path, settings.encoding)
    ):
        return []
    if json_lines.matches(content := text.read(path, settings.encoding)):
        return [(title, "") for title in json_lines.read(content, list).column_names]
    table = delimited.read(content, settings)
    if places := long.places(table.header, settings):
        return [(tag.strip(), "") for tag in table.cells.column(places[1]).unique().to_pylist()]
    return [own for own in zip(table.header, table.row(0), strict=False) if own[0]]


def is_frame(data: object) -> bool:
    """A pandas or Polars DataFrame, or an Arrow table."""
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def frame_log(frame: Any, settings: ReadSettings) -> Log:
    try:
        table = pa.table(frame)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"The table cannot be read ({error}). Store numbers in it.") from None
    return arrow_log("a table in memory", table, settings)


def read_files(files: Sequence[Path], settings: ReadSettings, budget: Budget) -> dict[Path, Any]:
    tables = {}
    for file in files:
        with checks.within(file.name):
            tables[file] = _read(file, settings, budget)
    return tables


def _read(path: Path, settings: ReadSettings, budget: Budget) -> Any:
    """Parquet or JSON lines as an Arrow table. The columns with no role are not read."""
    if not _is_parquet(path):
        content = text.read(path, settings.encoding)
        budget.spend(path.name, [len(content)], 1)
        return json_lines.read(content, lambda header: _wanted(header, settings))
    schema = columnar.schema(path)
    whole = nested.has_steps(schema)
    wanted = schema.names if whole else _wanted(schema.names, settings, schema)
    table = columnar.with_tensors(columnar.read(path, wanted, budget))
    present = dict(zip(table.column_names, table.columns, strict=True))
    # An empty column keeps its type if that says why it has no role.
    empty = {name: pa.nulls(len(table), _PICTURE) for name in _pictures(schema)}
    blank = pa.nulls(len(table))
    return pa.table([present.get(n, empty.get(n, blank)) for n in schema.names], schema.names)


def joined(tables: Sequence[Any]) -> Any:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"Its files have different columns ({error}). Name one file.") from None


def joined_log(layout: str, tables: Mapping[Path, Any], settings: ReadSettings) -> Log:
    """The rows of these files' tables, one after another."""
    where = located([file.name for file in tables], map(len, tables.values()))
    return arrow_log(layout, joined(list(tables.values())), settings, where)


def _pictures(schema: Any) -> list[str]:
    """Encoded ones, as Hugging Face stores them."""
    structs = (field for field in schema if pa.types.is_struct(field.type))
    return [field.name for field in structs if field.type.get_field_index("bytes") >= 0]


def _roles(header: Sequence[str], settings: ReadSettings, schema: Any = ()) -> roles.Roles:
    if list(header) == ["item"]:
        raise InputError(
            "It holds RLlib's packed episodes, which only RLlib can read. Record it with "
            "output_write_episodes=False and output_compress_columns=[]."
        )
    mapping, pictures = settings.columns, _pictures(schema)
    mapping = mapping | {"ignore": (*mapping.get("ignore", ()), *pictures)}
    dated = [place for place, field in enumerate(schema) if pa.types.is_timestamp(field.type)]
    found = roles.of_table(header, mapping, dated)
    if pictures:
        found.warnings.append(f"Encoded images were left out: {names.listed(pictures)}.")
    return found


def _wanted(header: Sequence[str], settings: ReadSettings, schema: Any = ()) -> list[str]:
    places = long.places(header, settings) or _roles(header, settings, schema).used
    return [header[place] for place in places]


def _text_log(table: delimited.Table, settings: ReadSettings) -> Log:
    columns = dict(enumerate(table.cells.columns))
    if places := long.places(table.header, settings):
        table.check_widths(max(places) + 1)
        return _long_log(table.header, columns, table.where, settings)
    dated = [place for place, cell in enumerate(table.row(0)) if labels.DATE.search(cell[:64])]
    found = roles.of_table(table.header, settings.columns, dated)
    needed = max(max(found.places[role]) for role in found.places.keys() - found.tentative)
    # The rows that close episodes may stop after their observation.
    outcome = min(min(found.places.get(role, [needed])) for role in ("actions", "rewards"))
    table.check_widths(needed + 1, range(max(found.places["observations"]) + 1, outcome + 1))
    log = _log("a table of text", found, columns, table.where, settings)
    log.dropped |= table.dropped
    return log


def _long_log(
    header: Sequence[str], columns: Mapping[int, Any], where: Where, settings: ReadSettings
) -> Log:
    with containers.damage_reported(pa.ArrowException):
        table, where = long.widened(header, columns, where, settings)
    stated = {"columns": settings.columns | {"step": (table.column_names[0],)}, "tags": ()}
    log = arrow_log("a row for each tag and time", table, settings.model_copy(update=stated), where)
    log.not_read += [own for p, own in enumerate(header) if p not in long.places(header, settings)]
    return log


def arrow_log(
    layout: str, table: Any, settings: ReadSettings, where: Where = "row {}".format
) -> Log:
    if not table.num_rows:
        raise InputError("The table has no rows. Export it again.")
    if long.places(table.column_names, settings):
        return _long_log(table.column_names, dict(enumerate(table.columns)), where, settings)
    records = None
    with containers.damage_reported(pa.ArrowException):
        if nested.has_steps(table.schema):
            table, records = nested.steps(table)
        found = _roles(table.column_names, settings, table.schema)
        columns = {place: table.column(place) for place in found.used}
        if records is None:
            columns, records = nested.unbatched(found, columns, where)
    if records is None:
        return _log(layout, found, columns, where, settings)
    layout += ", with many steps in a row"
    log = _log(layout, found, columns, nested.within(records, where), settings)
    if "episode" not in log and "step" not in log and "next_observations" not in log:
        log["cut"] = np.append(np.diff(records) != 0, True)
        log.rules.append("Each row of the file is an episode.")
    return log


def _log(
    layout: str, found: roles.Roles, columns: dict[int, Any], where: Where, settings: ReadSettings
) -> Log:
    log = Log(layout, found, Cells(found, columns, where, settings).read, where, settings)
    # LeRobot keeps its flag set while the recording of a finished task goes on.
    if (log.key("episode"), log.key("step")) == ("episode_index", "frame_index"):
        flags.keep_on_last_rows(log)
    return log
