"""The benchmark's results: for each kind and family, one JSON file with a line per case."""

import argparse
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from adaptlam import files
from experiments.benchmark import control, tables
from experiments.benchmark.family import Case, Family

FAMILIES: dict[str, Family] = {f.name: f for f in (*tables.FAMILIES, *control.FAMILIES)}
RESULTS = Path(__file__).parents[1] / "results"


def read(folder: Path, family: str) -> dict[Case, Any]:
    path = folder / f"{family}.json"
    rows = json.loads(path.read_text()) if path.exists() else []
    return {Case(family, *row[:-1]): row[-1] for row in rows}


def write(folder: Path, family: str, found: dict[Case, Any]) -> None:
    lines = [json.dumps([*case[1:], found[case]], separators=",:") for case in sorted(found)]
    folder.mkdir(parents=True, exist_ok=True)
    files.write(folder / f"{family}.json", ("[\n" + ",\n".join(lines) + "\n]\n").encode())


def fill(
    kind: str,
    compute: Callable[[Any, Case], Any],
    about: str | None,
    families: Iterable[str] = FAMILIES,
    suites: Iterable[str] = ("tuning", "reporting"),
    cases: Callable[[Any, str], Iterable[Case]] = Family.cases,
) -> None:
    """A command that computes the cases which the files lack, so it can be stopped and repeated."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("families", nargs="*", default=list(families), help=", ".join(FAMILIES))
    parser.add_argument("--suite", nargs="+", default=list(suites))
    parser.add_argument("--out", type=Path, default=RESULTS / kind)
    arguments = parser.parse_args()
    for suite in arguments.suite:
        for name in arguments.families:
            found = read(arguments.out, name)
            for case in cases(FAMILIES[name], suite):
                if case not in found:
                    found[case] = compute(FAMILIES[name], case)
                    write(arguments.out, name, found)
                    print(*case, flush=True)


def publish(name: str, tables: dict[str, dict[str, Any]]) -> None:
    """Write a summary with a line for each row of each table, and print it."""
    parts = []
    for title, rows in tables.items():
        lines = ",\n".join(f"  {_json(key)}: {_json(row)}" for key, row in rows.items())
        parts.append(f" {_json(title)}: {{\n{lines}\n }}")
    text = "{\n" + ",\n".join(parts) + "\n}\n"
    files.write(RESULTS / f"{name}.json", text)
    print(text)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
