"""Plays a policy for a budget of episodes or steps, or policies against each other, and reports how they did."""

from bridge.evaluation.episode import Episode, Trajectory
from bridge.evaluation.gate import Gate
from bridge.evaluation.junit import write_junit
from bridge.evaluation.page import write_html
from bridge.evaluation.report import make_report, read_report, write_json
from bridge.evaluation.results import Evaluation, Summary
from bridge.evaluation.standings import Tournament
from bridge.evaluation.tournament_report import make_tournament_report
from bridge.evaluation.trajectories import read_trajectories, write_trajectories

__all__ = [
    "Episode",
    "Evaluation",
    "Gate",
    "Summary",
    "Tournament",
    "Trajectory",
    "make_report",
    "make_tournament_report",
    "read_report",
    "read_trajectories",
    "write_html",
    "write_json",
    "write_junit",
    "write_trajectories",
]
