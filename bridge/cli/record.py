"""`envbridge record`."""

import statistics
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bridge.cli import options
from bridge.errors import UsageError

if TYPE_CHECKING:
    from bridge.recording.demonstration import Played


def command(
    file: Annotated[Path | None, Argument(help="The new MCAP file.", show_default=False)] = None,
    record: Annotated[Path | None, Option(metavar="FILE", help="The same as FILE.")] = None,
    episodes: Annotated[int | None, Option(min=1, help="Stop after this many episodes.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Stop after this many steps.")] = None,
    seed: Annotated[int | None, Option(min=0, help="The first reset's seed. Default: a random one.")] = None,
    pace: Annotated[float, Option(min=0, help="Run at this multiple of real time; 0 for no limit.")] = 1.0,
    param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A simulator's parameter.")] = None,
    max_episode_steps: Annotated[int | None, Option(min=1, help="Truncate episodes at this length.")] = None,
    launch: options.Launch = None,
    simulators: options.Simulators = 1,
    listen: options.Listen = None,
    tls_certificate: options.TlsCertificate = None,
    tls_key: options.TlsKey = None,
    tls_ca: options.TlsCa = None,
    tls_name: options.TlsName = None,
    insecure: options.Insecure = False,
    connect_timeout: options.ConnectTimeout = 60.0,
    step_timeout: options.StepTimeout = 0.0,
) -> None:
    """Record a player's demonstrations, until Ctrl-C or until the simulator quits."""
    from bridge.cli.progress import Meter
    from bridge.cli.stopping import interruptible
    from bridge.recording import summarize
    from bridge.recording.demonstration import record_player
    from bridge.transport.address import DEFAULT_ADDRESS

    path = file or record
    if path is None or (file and record):
        raise UsageError("name one file to record to: envbridge record FILE")
    settings = options.server_options(
        tls_certificate, tls_key, tls_ca, tls_name, insecure, connect_timeout, step_timeout
    )
    settings["parameters"] = {name: options.plain_value(text) for name, text in options.pairs(param, "--param").items()}
    settings.update(launch=launch, listen=listen, max_episode_steps=max_episode_steps)
    if launch is None:
        print(f"Waiting for a simulator on {listen or DEFAULT_ADDRESS}, or by tcp on the next port.", file=sys.stderr)
    with interruptible(), Meter("Recording", episodes or steps) as meter:
        record_player(
            path,
            simulators,
            settings,
            seed=seed,
            episodes=episodes,
            steps=steps,
            pace=pace or None,
            on_step=lambda played: meter.show(played.episodes if episodes else played.steps, _progress(played)),
        )
    print(summarize(path) if path.expanduser().exists() else "Nothing was recorded.")


def _progress(played: "Played") -> str:
    recent = f", recent return {statistics.fmean(played.returns[-100:]):,.2f}" if played.returns else ""
    return f"{played.steps:,} steps, {played.episodes:,} episodes{recent}"
