"""A report as one HTML page that loads nothing and runs no script."""

import base64
import os

import jinja2

from bridge.evaluation import plots, wording
from bridge.evaluation.report import ReportData
from bridge.policies.atomic import replacing

MAX_EPISODE_ROWS = 1000
MAX_VIDEO_BYTES = 20 * 2**20


def write_html(report: ReportData, path: str | os.PathLike[str], video: bytes | None = None) -> None:
    """Write what `make_report` made or `read_report` read, with an evaluation's `video` if it is at most 20 MiB."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bridge.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        report=report,
        say=wording,
        frame=plots,
        plots=plots.plots(report),
        episodes=report["episodes"][:MAX_EPISODE_ROWS],
        video=base64.b64encode(video).decode() if video and len(video) <= MAX_VIDEO_BYTES else None,
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
