"""Whose returns an evaluation or a tournament reports."""

from collections.abc import Collection

from bridge.errors import UsageError
from bridge.evaluation.plan import Plan
from bridge.protocol.spec import SimulatorSpec
from bridge.rollout.sides import Side, find_side, seats, teams


def scored_side(spec: SimulatorSpec, score: str | None, opponents: Collection[str]) -> Side:
    """The side named, or else the first team or lone behavior, leaving out whoever an opponent plays."""
    if score is not None:
        side = find_side(spec, score)
        if side.slot is not None:
            raise UsageError(f"any slot plays any episode, so score the behavior {side.behavior!r} and not {score!r}")
        return side
    taken = {seat for name in opponents for seat in find_side(spec, name).seats}
    for team in teams(spec):
        own = tuple(seat for seat in team.seats if seat not in taken)
        if own == team.seats:
            return team
        if own:
            return Side(", ".join(seat.name for seat in own), own)
    alone = [one.name for one in spec.behaviors if not spec.seats(one.name) and one.name not in opponents]
    if not alone:
        raise UsageError(f"the policies for {list(opponents)} play every agent, so name the side to score")
    return Side(alone[0], (), alone[0])


def rival_sides(spec: SimulatorSpec, plan: Plan) -> list[Side]:
    """The two sides of a tournament's games."""
    if spec.arenas is None:
        raise UsageError(f"a tournament needs a game with two teams, and the agents of {spec.name!r} are on their own")
    if plan.teams is not None:
        first, second = (find_side(spec, name) for name in plan.teams)
        if not (first.seats and second.seats) or set(first.seats) & set(second.seats):
            raise UsageError(f"the sides {first.name!r} and {second.name!r} must each have seats, and share none")
        return [first, second]
    # A PettingZoo game names no teams.
    has_teams = spec.arenas.teams != ("",)
    found = teams(spec) if has_teams else seats(spec)
    if len(found) != 2:
        what = "teams" if has_teams else "no teams, and the seats"
        raise UsageError(
            f"a tournament needs a game with two teams, and {spec.name!r} has {what} "
            f"{[side.name for side in found]!r:.300}. If two of its teams, seats or behaviors are rivals, "
            "give their names as the teams"
        )
    return found
