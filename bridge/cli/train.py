"""`envbridge train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from bridge.cli import options as shared
from bridge.cli.options import pairs, plain_value, server_options
from bridge.cli.stopping import EXIT_INTERRUPTED, interruptible
from bridge.errors import UsageError

if TYPE_CHECKING:
    from bridge.training.plan import Plan

_TASK = "The task"
_EVALUATION = "Evaluation while training"
_ARS = "ARS"
_PPO = "PPO and MAPPO"
_MAPPO = "MAPPO"


def _option(panel: str, text: str, *names: str, **limits: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, show_default=False, **limits)


def _pairs_option(panel: str, text: str) -> Any:
    return _option(panel, text, metavar="NAME=VALUE")


def command(
    algo: Annotated[
        str,
        Option(
            metavar="mappo|ppo|ars",
            help="PPO for any agents, Stable-Baselines3's PPO, or a linear policy by random search.",
        ),
    ],
    out: Annotated[Path | None, Option(metavar="FOLDER", help="The run's folder. Default: runs/ALGO.")] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Agent steps in all, those before a resume included. Default: 1,000,000.")
    ] = None,
    target_return: Annotated[
        float | None, Option(help="Stop at this mean return: the evaluation's if there is one, else the training's.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, max=2**31 - 1, help="Default: 0.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint in the run's folder.")] = False,
    checkpoint_seconds: Annotated[float, Option(min=0, help="The time between checkpoints.")] = 60.0,
    tensorboard: Annotated[bool | None, Option(help="Write logs. Default: if TensorBoard is installed.")] = None,
    listen: shared.Listen = None,
    launch: shared.Launch = None,
    simulators: shared.Simulators = 1,
    tls_certificate: shared.TlsCertificate = None,
    tls_key: shared.TlsKey = None,
    tls_ca: shared.TlsCa = None,
    tls_name: shared.TlsName = None,
    insecure: shared.Insecure = False,
    connect_timeout: shared.ConnectTimeout = 60.0,
    step_timeout: shared.StepTimeout = 60.0,
    record: shared.Record = None,
    prometheus: shared.Prometheus = None,
    behavior: Annotated[str | None, _option(_TASK, "Among several, the one to train; with mappo, to report.")] = None,
    policy: Annotated[
        list[str] | None, _option(_TASK, "A fixed policy for a behavior, team or seat.", metavar="NAME=POLICY")
    ] = None,
    param: Annotated[list[str] | None, _pairs_option(_TASK, "A simulator's parameter.")] = None,
    label: Annotated[list[str] | None, _pairs_option(_TASK, "Train on simulators with this label.")] = None,
    agents: Annotated[int | None, _option(_TASK, "Use only each simulator's first slots.", min=1)] = None,
    max_episode_steps: Annotated[int | None, _option(_TASK, "Truncate episodes at this length.", min=1)] = None,
    on_invalid: Annotated[str | None, _option(_TASK, "For a simulator's NaN: error (default) or truncate.")] = None,
    eval_every: Annotated[int | None, _option(_EVALUATION, "Evaluate every this many steps.", min=1)] = None,
    eval_episodes: Annotated[int | None, _option(_EVALUATION, "Default: 20.", min=1)] = None,
    eval_simulators: Annotated[int | None, _option(_EVALUATION, "Beside the training's. Default: 1.", min=1)] = None,
    eval_launch: Annotated[str | None, _option(_EVALUATION, "Default: as --launch.", metavar="COMMAND")] = None,
    eval_param: Annotated[list[str] | None, _pairs_option(_EVALUATION, "A parameter that differs.")] = None,
    eval_label: Annotated[list[str] | None, _pairs_option(_EVALUATION, "Use simulators with this label.")] = None,
    eval_policy: Annotated[
        list[str] | None, _option(_EVALUATION, "A fixed policy that differs.", metavar="NAME=POLICY")
    ] = None,
    eval_sample: Annotated[bool, _option(_EVALUATION, "Draw actions, as training does.", "--eval-sample")] = False,
    config: Annotated[Path | None, _option(_MAPPO, "Settings, which flags override.", metavar="FILE.yaml")] = None,
    memory: Annotated[bool | None, _option(_MAPPO, "A recurrent policy. Default: off.")] = None,
    self_play: Annotated[bool | None, _option(_MAPPO, "Play against past selves. Default: off.")] = None,
    demonstrations: Annotated[Path | None, _option(_MAPPO, "A recording to imitate.", metavar="FILE")] = None,
    clone_only: Annotated[bool | None, _option(_MAPPO, "Only imitate, with no simulator. Default: off.")] = None,
    directions: Annotated[int | None, _option(_ARS, "Default: 8 or more, to fill every slot.", min=1)] = None,
    top_directions: Annotated[int | None, _option(_ARS, "How many to move along. Default: half.", min=1)] = None,
    step_size: Annotated[float | None, _option(_ARS, "Default: 0.02.")] = None,
    noise: Annotated[float | None, _option(_ARS, "The size of a nudge. Default: 0.03.")] = None,
    center: Annotated[bool | None, _option(_ARS, "Subtract the observations' mean. Default: on.")] = None,
    alive_bonus: Annotated[float | None, _option(_ARS, "Taken off each step's reward. Default: 0.")] = None,
    clip_actions: Annotated[bool | None, _option(_ARS, "Keep actions in their Box. Default: off.")] = None,
    learning_rate: Annotated[float | None, _option(_PPO, "Default: 0.0003; mappo 0.005.")] = None,
    rollout_steps: Annotated[int | None, _option(_PPO, "For each slot. Default: 2048 among them.", min=2)] = None,
    batch_size: Annotated[int | None, _option(_PPO, "Default: a 32nd of a rollout; mappo half.", min=2)] = None,
    epochs: Annotated[int | None, _option(_PPO, "Default: 10; mappo 4.", min=1)] = None,
    gamma: Annotated[float | None, _option(_PPO, "The discount. Default: 0.99.", min=0, max=1)] = None,
    gae_lambda: Annotated[float | None, _option(_PPO, "Default: 0.95.", min=0, max=1)] = None,
    clip_range: Annotated[float | None, _option(_PPO, "Default: 0.2.")] = None,
    entropy: Annotated[float | None, _option(_PPO, "The weight of the entropy bonus. Default: 0; mappo 0.01.")] = None,
    hidden: Annotated[str | None, _option(_PPO, "The layers' sizes. Default: 64,64.", metavar="N,N")] = None,
    normalize: Annotated[bool | None, _option(_PPO, "Normalise observations and rewards. Default: on.")] = None,
    device: Annotated[str | None, _option(_PPO, "Torch's device, such as cuda. Default: cpu.")] = None,
    threads: Annotated[int | None, _option(_PPO, "Torch's threads. Default: 1.", min=1)] = None,
) -> None:
    """Train a policy on simulators. Ctrl-C leaves a checkpoint to resume from."""
    from bridge.training.train import make_plan

    plan = make_plan(
        algo,
        labels=pairs(label, "--label"),
        parameters=_parameters(param, "--param"),
        policies=pairs(policy, "--policy"),
        eval_labels=pairs(eval_label, "--eval-label"),
        eval_parameters=_parameters(eval_param, "--eval-param"),
        eval_policies=pairs(eval_policy, "--eval-policy"),
        hidden=_sizes(hidden),
        out=out,
        config=config,
        steps=steps,
        seed=seed,
        target_return=target_return,
        resume=resume,
        checkpoint_seconds=checkpoint_seconds,
        tensorboard=tensorboard,
        launch=launch,
        simulators=simulators,
        behavior=behavior,
        agents=agents,
        max_episode_steps=max_episode_steps,
        on_invalid=on_invalid,
        eval_every=eval_every,
        eval_episodes=eval_episodes,
        eval_simulators=eval_simulators,
        eval_launch=eval_launch,
        eval_sample=eval_sample,
        memory=memory,
        self_play=self_play,
        demonstrations=demonstrations,
        clone_only=clone_only,
        directions=directions,
        top_directions=top_directions,
        step_size=step_size,
        noise=noise,
        center=center,
        alive_bonus=alive_bonus,
        clip_actions=clip_actions,
        learning_rate=learning_rate,
        rollout_steps=rollout_steps,
        batch_size=batch_size,
        epochs=epochs,
        gamma=gamma,
        gae_lambda=gae_lambda,
        clip_range=clip_range,
        entropy=entropy,
        normalize=normalize,
        device=device,
        threads=threads,
    )
    settings = server_options(
        tls_certificate, tls_key, tls_ca, tls_name, insecure, connect_timeout, step_timeout, record, prometheus
    )
    with interruptible():
        _train(plan, listen, settings)


def _parameters(items: list[str] | None, flag: str) -> dict[str, Any]:
    return {name: plain_value(value) for name, value in pairs(items, flag).items()}


def _sizes(text: str | None) -> list[int] | None:
    if text is None:
        return None
    parts = text.strip("[]() ").replace(",", " ").split()
    if not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise UsageError(f"--hidden takes sizes such as 64,64, not {text!r}")
    return [int(part) for part in parts]


def _train(plan: "Plan", listen: str | None, settings: dict[str, Any]) -> None:
    from bridge.cli.progress import Meter
    from bridge.training.run import Run
    from bridge.training.train import server_for

    meter = Meter("Training", plan.steps)
    run = Run(plan, lambda status: meter.show(status.steps, status.progress()))
    try:
        with server_for(run, listen, settings) as server:
            if plan.simulators.launch is None or listen is not None:
                print(f"Listening on {server.address} (gRPC) and {server.tcp_address}.", flush=True)
            if server.prometheus_url is not None:
                print(f"Statistics are at {server.prometheus_url}", flush=True)
            with meter:
                run.train(server)
    except KeyboardInterrupt:
        print("Interrupted." + (" Add --resume to go on." if run.status.policy else ""))
        raise Exit(EXIT_INTERRUPTED) from None
    finally:
        for line in run.status.summary():
            print(line)
