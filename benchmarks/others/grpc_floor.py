"""A step's bytes on a grpcio stream, with no protocol on top."""

from queue import SimpleQueue

from benchmarks.others.serving import channel_to_replay, chosen_workload, take_turns


def main() -> None:
    work = chosen_workload()
    actions = work.actions().tobytes()
    requests: SimpleQueue[bytes | None] = SimpleQueue()
    with channel_to_replay("Floor", "Step", work.observations().tobytes()) as channel:
        replies = channel.stream_stream("/Floor/Step")(iter(requests.get, None))

        def step() -> bytes:
            requests.put(actions)
            return next(replies)

        take_turns(step)
        requests.put(None)


if __name__ == "__main__":
    main()
