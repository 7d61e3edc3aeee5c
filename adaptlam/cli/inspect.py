"""The command that looks at one dataset, or compares two."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from adaptlam.cli import flags
from adaptlam.cli.flags import Json
from adaptlam.errors import InputError, printable

if TYPE_CHECKING:
    from adaptlam.data.transitions import Transitions


@flags.with_settings(flags.READING)
def inspect(
    options: dict[str, Any],
    data: Annotated[
        str, Argument(metavar="DATA", help="A file, folder or quoted glob; of two, the target.")
    ],
    source: Annotated[
        str | None, Argument(metavar="[SOURCE]", help="A dataset to compare it with.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the comparison as PNG, SVG or PDF.")
    ] = None,
    levels: Annotated[str | None, Option(metavar="A-B", help="Of a gen_dgrl dataset.")] = None,
    size: Annotated[int | None, Option(help="Look at this many transitions only.")] = None,
    json: Json = False,
) -> None:
    """Check a dataset and show how it was read, or show where two differ."""
    from adaptlam.data.io import load
    from adaptlam.data.summary import summarise
    from adaptlam.report.dataset import show_dataset

    if source is not None:
        return _compare(data, source, options, (size, levels), plot, json)
    if plot:
        raise InputError("--plot draws two datasets. Name the source after the target.")
    summary = summarise(
        _with_suggestions([load(data, size=size, levels=levels, **options)], options)
    )
    if json:
        print(summary.model_dump_json())
    else:
        show_dataset(summary, in_full=True)


def _compare(
    target: str,
    source: str,
    options: dict[str, Any],
    part: tuple[int | None, str | None],
    plot: Path | None,
    json: bool,
) -> None:
    from adaptlam.data.contrast import Samples
    from adaptlam.data.io import Reading, load_as
    from adaptlam.data.matching import matched_sources
    from adaptlam.report.contrast import check_picture, draw_contrast, show_contrast
    from adaptlam.settings.data import ReadSettings

    if plot:
        check_picture(plot)
    how = Reading(ReadSettings.checked(options), *part)
    ours, theirs = load_as("target", target, how), load_as("source", source, how)
    pair = matched_sources(ours, [theirs], how.settings)[0]
    samples = Samples(pair.replacing(_with_suggestions([pair.target, pair.source], options)))
    contrast = samples.contrast()
    if plot:
        draw_contrast(samples, contrast, plot)
    if json:
        return print(contrast.model_dump_json())
    show_contrast(contrast)
    print(printable(f"Picture: {plot}") if plot else "Add --plot FILE.png for a picture.")


def _with_suggestions(datasets: "list[Transitions]", options: dict[str, Any]) -> "Transitions":
    """The first dataset, with a warning of any columns that no action seems to affect."""
    from adaptlam.data.pair import Pair
    from adaptlam.data.plant import described
    from adaptlam.dynamics.lags import lags_of, suggestions, unaffected
    from adaptlam.settings.data import ReadSettings

    columns = ReadSettings.checked(options).columns
    layout = described(Pair(datasets[0], datasets[-1]).layout, columns, datasets)
    lags = lags_of(datasets, layout)
    notes = suggestions(lags, layout, unaffected(lags))
    return replace(datasets[0], warnings=(*datasets[0].warnings, *notes))
