"""Text with a JSON object on each line: one step, or a batch of columns as RLlib writes it."""

import io
import json
import re
from typing import Any

from adaptlam.data import columnar, roles
from adaptlam.errors import InputError
from adaptlam.settings.fields import Columns

LONGEST_LINE, SAMPLE_BYTES = 2**26, 2**16
_FENCE = re.compile(rb"\A\s*```\w*\s*|\s*```\s*\Z")


def matches(content: bytes) -> bool:
    """A lone object above a table is only its title."""
    start = _FENCE.sub(b"", content[:SAMPLE_BYTES])
    return bool(re.match(rb"\s*(\[\s*\{|\{\s*\n|\{[^\n]*(\Z|\n\s*(\{|\Z)))", start))


def read(content: bytes, mapping: Columns) -> Any:
    """An Arrow table. The columns with no role are empty, since they may hold anything."""
    import pyarrow as pa
    from pyarrow import json as arrow_json

    if content.lstrip()[:3] == b"```":
        content = _FENCE.sub(b"", content)
    # Python writes these, though JSON has no such numbers.
    for word, stand_in in ((b"NaN", b"null"), (b"-?Infinity", b"1e300")):
        if word.removeprefix(b"-?") in content:
            content = re.sub(rb"(?<=[\[:, ])%b(?=[\]}, ])" % word, stand_in, content)
    sample = _sample(content)
    # RLlib wraps the batch of its one policy.
    path = _policy_path(sample[0])
    for key in path:
        sample = [row[key] if isinstance(row.get(key), dict) else {} for row in sample]
    header = list(dict.fromkeys(key for row in sample for key in row))
    wanted = header
    if header.count("steps") != 1 or not isinstance(sample[0].get("steps"), list):
        wanted = [header[place] for place in roles.of_table(header, mapping).used]
    longest = max(map(len, io.BytesIO(content)))
    if longest > LONGEST_LINE:
        raise InputError(f"It has a line of over {LONGEST_LINE >> 20} MiB, the limit.")
    try:
        kinds = {key: pa.infer_type([row.get(key) for row in sample]) for key in wanted}
        labels = _labels(header, mapping) if wanted is not header else ()
        fields = [(key, kind if key in labels else _widened(kind)) for key, kind in kinds.items()]
        for key in reversed(path):
            fields = [(key, pa.struct(fields))]
        table = arrow_json.read_json(
            pa.BufferReader(content),
            arrow_json.ReadOptions(use_threads=False, block_size=2 * longest + 2**20),
            arrow_json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"),
        )
        for key in path:
            table = pa.Table.from_struct_array(table[key])
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        reason = str(error).removeprefix("JSON parse error: ")[:200]
        raise InputError(f"Its JSON is cut off or uneven ({reason}). Mend it.") from None
    columns = {key: _narrowed(table[key], kind) for key, kind in kinds.items()}
    return pa.table({key: columns.get(key, pa.nulls(len(table))) for key in header})


def _sample(content: bytes) -> list[dict[str, Any]]:
    """The first records, which say what columns there are."""
    lines = [line for line in io.BytesIO(content).readlines(SAMPLE_BYTES) if line.strip()]
    if lines[:1] and len(lines[0]) > LONGEST_LINE:
        raise InputError(f"It has a line of over {LONGEST_LINE >> 20} MiB, the limit.")
    try:
        sample = [json.loads(line) for line in lines]
    except (ValueError, RecursionError):
        sample = []
    if not sample or not all(isinstance(row, dict) for row in sample):
        raise InputError(
            "It is JSON, but is cut off or does not have one object on each line. Save it as JSON "
            "lines, as pandas does with to_json(orient='records', lines=True)."
        )
    return sample


def _policy_path(record: dict[str, Any]) -> tuple[str, ...]:
    if not isinstance(policies := record.get("policy_batches"), dict):
        return ()
    if len(policies) != 1:
        raise InputError("It has RLlib's batches for several policies. Record one policy's alone.")
    return "policy_batches", *policies


def _labels(header: list[str], mapping: Columns) -> list[str]:
    """Ids may have more digits than a float keeps."""
    found = roles.of_table(header, mapping)
    present = found.places.keys() & {"episode", "env", "step", "time"}
    return [title for role in present for title in found.titles(role)]


def _widened(kind: Any) -> Any:
    """A column that starts with whole numbers or blanks may go on with others."""
    import pyarrow as pa

    if columnar.is_list(kind):
        return pa.list_(_widened(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _widened(field.type)) for field in kind])
    return pa.float64() if pa.types.is_integer(kind) or pa.types.is_null(kind) else kind


def _narrowed(column: Any, kind: Any) -> Any:
    import pyarrow as pa

    try:
        return column.cast(kind)
    except pa.ArrowException:
        return column
