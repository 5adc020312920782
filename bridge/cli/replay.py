"""`envbridge replay`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from bridge.cli import options
from bridge.errors import UsageError

if TYPE_CHECKING:
    from bridge.recording import Recording

_COMPARE = "Compare with a live simulator"
_SERVE = "Stand in for the simulator"
_EXPORT = "Export"


def _in(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def command(
    file: Annotated[Path, Argument(help="A recording.", show_default=False)],
    simulator: Annotated[int | None, Option(metavar="N", help="Only this one of the recording's simulators.")] = None,
    launch: Annotated[str | None, _in(_COMPARE, "A command that starts one.", metavar="COMMAND")] = None,
    listen: Annotated[str | None, _in(_COMPARE, "Or wait for one on this HOST:PORT.", metavar="ADDRESS")] = None,
    tolerance: Annotated[float, _in(_COMPARE, "How far floats may differ. Default: not at all.")] = 0.0,
    ignore: Annotated[list[str] | None, _in(_COMPARE, "elapsed, pictures, info or info.KEY.", metavar="FIELD")] = None,
    allow_hardware: Annotated[bool, _in(_COMPARE, "Even if it moves something real.", "--allow-hardware")] = False,
    serve: Annotated[bool, _in(_SERVE, "Dial a trainer, and answer with the recorded ticks.", "--serve")] = False,
    connect: Annotated[str | None, _in(_SERVE, "HOST:PORT for gRPC, or tcp://HOST:PORT.", metavar="ADDRESS")] = None,
    any_actions: Annotated[bool, _in(_SERVE, "Even if the actions or seeds differ.", "--any-actions")] = False,
    label: Annotated[list[str] | None, _in(_SERVE, "A label to be claimed by.", metavar="NAME=VALUE")] = None,
    minari: Annotated[str | None, _in(_EXPORT, "Make a Minari dataset, such as game/play-v0.", metavar="ID")] = None,
    behavior: Annotated[str | None, _in(_EXPORT, "The kind of agent, if there are several.")] = None,
    unfinished: Annotated[bool, _in(_EXPORT, "Include episodes with no ending, as truncated.", "--unfinished")] = False,
    tls_certificate: options.TlsCertificate = None,
    tls_key: options.TlsKey = None,
    tls_ca: Annotated[Path | None, Option(help="The PEM file that --serve, or a launched simulator, trusts.")] = None,
    tls_name: Annotated[str | None, Option(help="The name that they check in the certificate.")] = None,
    insecure: options.Insecure = False,
    connect_timeout: options.ConnectTimeout = 60.0,
    step_timeout: options.StepTimeout = 60.0,
) -> None:
    """Summarise a recording, compare it with a live simulator (exit 1 if they differ), serve it, or export it."""
    from bridge.recording import Recording, export_minari, stand_in, summarize

    # An empty command, as from an unset variable, must not pass for a replay that found no difference.
    compares = launch is not None or listen is not None
    modes = {"--launch": compares, "--serve": serve or connect is not None, "--minari": minari is not None}
    if sum(modes.values()) > 1:
        raise UsageError("choose one of --launch or --listen, --serve or --connect, and --minari")
    _require(modes, "--launch", tolerance=tolerance, ignore=ignore, allow_hardware=allow_hardware)
    _require(modes, "--serve", any_actions=any_actions, label=label)
    if not compares:
        _require(modes, "--serve", tls_ca=tls_ca, tls_name=tls_name)
    _require(modes, "--minari", behavior=behavior, unfinished=unfinished)
    recording = Recording(file)
    if modes["--launch"]:
        settings = options.server_options(
            tls_certificate, tls_key, tls_ca, tls_name, insecure, connect_timeout, step_timeout
        )
        settings.update(tolerance=tolerance, ignore=ignore or (), allow_hardware=allow_hardware)
        _compare(recording, launch=launch, listen=listen, simulator=simulator, **settings)
    elif modes["--serve"]:
        dialling: dict[str, Any] = {"labels": options.pairs(label, "--label"), "tls": tls_ca, "tls_name": tls_name}
        dialling["connect_timeout"] = connect_timeout or None
        stand_in(recording, connect, simulator=simulator, any_actions=any_actions, **dialling)
    elif minari is not None:
        dataset = export_minari(recording, minari, behavior=behavior, simulator=simulator, unfinished=unfinished)
        print(
            f"{minari}: {dataset.total_episodes:,} episodes, {dataset.total_steps:,} steps, in {dataset.spec.data_path}"
        )
    else:
        print(summarize(recording, simulator))


def _require(modes: dict[str, bool], mode: str, **given: object) -> None:
    for name, value in given.items():
        if value and not modes[mode]:
            raise UsageError(f"--{name.replace('_', '-')} goes with {mode}")


def _compare(recording: "Recording", **arguments: Any) -> None:
    from bridge.cli.progress import Meter
    from bridge.recording import compare

    if arguments["launch"] is None:
        print(f"Waiting for a simulator on {arguments['listen']}, or by tcp on the next port.", file=sys.stderr)
    with Meter("Replaying", None) as meter:
        comparison = compare(recording, on_tick=lambda ticks: meter.show(ticks, f"{ticks:,} ticks"), **arguments)
    print(comparison)
    raise Exit(0 if comparison.difference is None else 1)
