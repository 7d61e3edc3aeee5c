"""report.html: one file with no outside assets, made from the run directory alone."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from adaptlam.report import assessment, figures, replay, wording
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import best
from adaptlam.runs.rundir import RunDir


def write_report(run: RunDir) -> None:
    result, manifest = run.result(), run.manifest()
    plots = {"learning": figures.learning_curves(result)}
    if best(result.comparison) and not result.tried_several:
        plots["returns"] = figures.return_against_lambda(result)
    if result.predicted:
        plots["trade_off"] = figures.bias_variance(result, result.predicted)
    if any(row.schedule for row in result.comparison):
        plots["schedules"] = figures.schedules(result)
    page = _page(
        found=result.assessment,
        result=result,
        warnings=wording.warnings(result),
        settings=manifest.settings if manifest else {},
        plots={name: data_url(figure) for name, figure in plots.items()},
        measure=wording.MEASURES[result.scoring],
        scale=wording.score_scale(result),
    )
    run.folder.write(rundir.REPORT, page)


def assessment_page(found: Assessment) -> str:
    """The report of a job that trained nothing."""
    return _page(found=found, result=None)


def _page(**values: object) -> str:
    templates = Environment(
        loader=PackageLoader("adaptlam.report", "."), autoescape=True, undefined=StrictUndefined
    )
    helpers = {"words": wording, "assessing": assessment, "replay": replay}
    return templates.get_template("page.html").render(values | helpers)


def data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    # A fixed salt and no date make the page the same every time.
    with rc_context({"svg.hashsalt": "adaptlam"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
