"""A tournament as plain data, and that in words for the terminal and the page alike."""

import dataclasses
import itertools

from bridge.evaluation import wording
from bridge.evaluation.plain_data import plain
from bridge.evaluation.report import ReportData, episode_entry, heading
from bridge.evaluation.report_shapes import TOURNAMENT_FORMAT
from bridge.evaluation.standings import Record, Tournament

_SETTINGS = (
    *("episodes", "seed", "max_episode_steps", "scenarios", "reset_options"),
    *("win_key", "win_return", "draw_key", "draw_return"),
)


def make_tournament_report(tournament: Tournament, *, error: str | None = None) -> ReportData:
    """Plain data for `write_json` and `write_html`.

    Args:
        tournament: What `bridge.tournament` returned.
        error: What stopped the run, if something did.
    """
    ratings = tournament.ratings
    report = {
        **heading(TOURNAMENT_FORMAT),
        "sides": tournament.sides,
        "settings": {name: getattr(tournament.plan, name) for name in _SETTINGS},
        "provenance": tournament.provenance,
        "complete": tournament.is_complete,
        "error": error,
        "wall_seconds": tournament.wall_seconds,
        "retries": tournament.retries,
        "ratings": [
            {"policy": name, **dataclasses.asdict(rating), **_record(tournament.record(name))}
            for name, rating in ratings.items()
        ],
        "results": [
            {"policy": name, "opponent": opponent, **_record(tournament.record(name, opponent))}
            for name, opponent in itertools.permutations(ratings, 2)
        ],
        "first_side": _record(tournament.first_side),
        "episodes": [
            {"policies": pairing, **episode_entry(episode)}
            for pairing, episodes in tournament.games.items()
            for episode in episodes
        ],
    }
    return dict(plain(report))


def _record(record: Record) -> ReportData:
    return {**dataclasses.asdict(record), "score": record.score}


def points(rating: float) -> str:
    """A rating, in whole points."""
    return f"{round(rating):d}"


def tally(record: ReportData) -> str:
    """Wins, draws and losses."""
    return f"{record['wins']}-{record['draws']}-{record['losses']}"


def ratings_table(report: ReportData) -> wording.Table:
    """Headings, then a row for each policy, best first."""
    rows = [["", "Rating", "95% interval", "Wins", "Draws", "Losses", "Score"]]
    for place, one in enumerate(report["ratings"], 1):
        counts = [f"{one[key]:,}" for key in ("wins", "draws", "losses")]
        figures = [points(one["rating"]), wording.interval(one["interval"], points)]
        rows.append([f"{place}. {one['policy']}", *figures, *counts, wording.percent(one["score"])])
    return rows


def matrix(report: ReportData) -> list[list[ReportData | None]]:
    """For each policy and each opponent, best first, their entry in `results`; None where they played no game."""
    results = {(one["policy"], one["opponent"]): one for one in report["results"] if one["score"] is not None}
    names = [one["policy"] for one in report["ratings"]]
    return [[results.get((name, opponent)) for opponent in names] for name in names]


def results_table(report: ReportData) -> wording.Table:
    """The matrix, with the opponents' places as headings."""
    rows = [["", *(f"v {place}" for place in range(1, len(report["ratings"]) + 1))]]
    for place, (one, results) in enumerate(zip(report["ratings"], matrix(report), strict=True), 1):
        cells = [wording.NOTHING if result is None else tally(result) for result in results]
        rows.append([f"{place}. {one['policy']}", *cells])
    return rows


def remarks(report: ReportData) -> list[str]:
    """What the tables leave out."""
    if not report["episodes"]:
        return []
    first, second = report["sides"]
    lines = [
        "A result is wins-draws-losses, over both sides.",
        f"In all {len(report['episodes']):,} games, the side {first!r} went {tally(report['first_side'])} "
        f"against {second!r}.",
    ]
    return lines + wording.retry_remarks(report["retries"])


def cautions(report: ReportData) -> list[str]:
    """Reasons not to trust the ratings."""
    lines = []
    if not report["complete"]:
        lines.append("The run stopped early, so some pairs have played fewer games, or only from one side.")
    if report["episodes"] and report["first_side"]["draws"] == len(report["episodes"]):
        lines.append("Every game was a draw. If the returns do not say who won, give a win key.")
    return lines + wording.limitations(report)
