"""Text with a JSON object on each line: one step, or a batch of columns as RLlib writes it."""

import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from adaptlam.errors import InputError

LONGEST_LINE, SAMPLE_RECORDS = 2**26, 256


def matches(content: bytes) -> bool:
    """A lone object above a table is only its title."""
    start = rb"\s*(```\w*\s*)?(\[\s*\{|\{\s*\n|\{[^\n]*(\Z|\n\s*(\{|`|\Z)))"
    return bool(re.match(start, content[: 2**16]))


def read(content: bytes, wanted: Callable[[list[str]], list[str]]) -> Any:
    """An Arrow table. The columns that are not `wanted` are empty, since they may hold anything."""
    records = _records(content)
    sample = list(islice(records, SAMPLE_RECORDS))
    header = list(dict.fromkeys(key for record in sample for key in record))
    nested = isinstance(sample[0].get("steps"), list)
    columns: dict[str, list[Any]] = {key: [] for key in (["steps"] if nested else wanted(header))}
    count = 0
    for record in chain(sample, records):
        count += 1
        for key, values in columns.items():
            values.append(record.get(key))
    return pa.table({key: _column(key, columns.get(key, [None] * count)) for key in header})


def _column(key: str, values: list[Any]) -> Any:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        if any(isinstance(own, list | dict) for own in values):
            raise InputError(f"Its JSON has values of several kinds in '{key}'. Mend it.") from None
        # As text, a word among numbers is found by its row.
        return pa.array(["" if own is None else ascii(own).strip("'") for own in values])


def _records(content: bytes) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(io.BytesIO(content), 1):
        if len(line) > LONGEST_LINE:
            raise InputError(f"It has a line of over {LONGEST_LINE >> 20} MiB, the limit.")
        if not line.strip() or line.lstrip().startswith(b"```"):
            continue
        try:
            record = json.loads(line)
            # RLlib wraps the batch of each policy.
            batches = [
                dict(own.items()) for own in record.get("policy_batches", {0: record}).values()
            ]
        except (ValueError, RecursionError, AttributeError):
            raise InputError(
                f"It is JSON, but line {number} is cut off or is not one object. Save it as JSON "
                "lines, as pandas does with to_json(orient='records', lines=True)."
            ) from None
        if len(batches) != 1:
            raise InputError("It has RLlib's batches for several policies. Record one alone.")
        yield batches[0]
