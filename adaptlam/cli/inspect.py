"""The command that looks at one dataset, or compares two."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import adaptlam
from adaptlam.cli.flags import Json
from adaptlam.errors import InputError, printable


def inspect(
    data: Annotated[str, Argument(metavar="DATA", help="A dataset; of two, the target.")],
    source: Annotated[
        str | None, Argument(metavar="[SOURCE]", help="A dataset to compare it with.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the comparison as PNG, SVG or PDF.")
    ] = None,
    action_kind: Annotated[str | None, Option(help="discrete or continuous.")] = None,
    columns: Annotated[
        str | None, Option(help="What the columns are: 'observations=x,v; actions=force'.")
    ] = None,
    encoding: Annotated[
        str | None, Option(help="Of a text file that is not in UTF-8, such as cp1252.")
    ] = None,
    levels: Annotated[str | None, Option(metavar="A-B", help="Of a gen_dgrl dataset.")] = None,
    size: Annotated[int | None, Option(help="Look at this many transitions only.")] = None,
    json: Json = False,
) -> None:
    """Check a dataset and show how it was read, or show where two differ."""
    from adaptlam.data.summary import summarise
    from adaptlam.report.dataset import show_dataset

    how: dict[str, Any] = {"action_kind": action_kind, "columns": columns}
    how |= {"levels": levels, "size": size, "encoding": encoding}
    if source is not None:
        return _compare(data, source, how, plot, json)
    if plot:
        raise InputError("--plot draws two datasets. Name the source after the target.")
    summary = summarise(adaptlam.load(data, **how))
    if json:
        print(summary.model_dump_json())
    else:
        show_dataset(summary, in_full=True)


def _compare(target: str, source: str, how: dict[str, Any], plot: Path | None, json: bool) -> None:
    from adaptlam.data.contrast import Samples
    from adaptlam.data.matching import matched
    from adaptlam.report.contrast import check_picture, draw_contrast, show_contrast

    if plot:
        check_picture(plot)
    samples = Samples(matched(adaptlam.load(target, **how), adaptlam.load(source, **how)))
    contrast = samples.contrast()
    if plot:
        draw_contrast(samples, contrast, plot)
    if json:
        return print(contrast.model_dump_json())
    show_contrast(contrast)
    print(printable(f"Picture: {plot}") if plot else "Add --plot FILE.png for a picture.")
