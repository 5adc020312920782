"""A report as one HTML page that loads nothing and runs no script."""

import base64
import os
from typing import Any

from bridge.errors import printable
from bridge.evaluation import plots, tournament_report, wording
from bridge.evaluation.report import ReportData
from bridge.evaluation.report_shapes import TOURNAMENT_FORMAT
from bridge.policies.atomic import replacing

MAX_EPISODE_ROWS = 1000
MAX_VIDEO_BYTES = 20 * 2**20


def write_html(report: ReportData, path: str | os.PathLike[str], video: bytes | None = None) -> None:
    """Write an evaluation's or a tournament's report as a page, with the `video` if it is at most 20 MiB."""
    if report["format"] == TOURNAMENT_FORMAT:
        page = _render("tournament.html", report, words=tournament_report, axis=plots.rating_axis(report))
    else:
        is_shown = video and len(video) <= MAX_VIDEO_BYTES
        page = _render(
            "evaluation.html",
            report,
            plots=plots.plots(report),
            episodes=report["episodes"][:MAX_EPISODE_ROWS],
            video=_Base64(video) if video and is_shown else None,
        )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


class _Base64:
    """Data for the page. It is not text, so it is neither escaped nor cut short."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __html__(self) -> str:
        return base64.b64encode(self._data).decode()


def _render(template: str, report: ReportData, **values: Any) -> str:
    # Loaded late, since most evaluations in Python write no page.
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bridge.evaluation"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(report=report, say=wording, frame=plots, **values)


def _as_text(value: Any) -> Any:
    """Escaping for HTML leaves control characters, with which a name could reorder or hide the text around it."""
    return value if hasattr(value, "__html__") else printable(str(value), lines=True)
