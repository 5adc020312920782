import json
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import zstandard
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from mcap.reader import make_reader
from mcap.records import Chunk
from mcap.stream_reader import StreamReader
from mcap.writer import Writer

import bridge
from bridge.errors import ListenError, SimulatorError, UsageError
from bridge.recording import Recording, summarize
from tests.support.counting import Counter, Wide, zeros
from tests.support.recorded import count, serving
from tests.support.running import Threads, wait_until
from tests.support.systems import needs_file_size_limit


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.mcap"


def unpacked(path):
    """Every byte of the file, and of its chunks uncompressed."""
    with path.open("rb") as stream:
        chunks = [record for record in StreamReader(stream, emit_chunks=True).records if isinstance(record, Chunk)]
    return path.read_bytes() + b"".join(zstandard.decompress(chunk.data) for chunk in chunks)


@pytest.mark.parametrize("transport", ["grpc", "tcp", "shm"])
def test_another_tool_can_decode_it_from_the_embedded_schema(path, transport):
    with serving(Wide(20_000), transport=transport, record=path) as server, bridge.VectorEnv(server) as envs:
        envs.reset()
        for _ in range(3):
            envs.step(zeros(envs))
    pictures, notes = [], []
    with path.open("rb") as stream:
        for schema, channel, message in make_reader(stream, validate_crcs=True).iter_messages():
            if channel.topic == "/simulator/0/notes":
                notes.append(json.loads(message.data))
            elif channel.topic == "/simulator/0/ticks":
                pool = descriptor_pool.DescriptorPool()
                pool.Add(descriptor_pb2.FileDescriptorSet.FromString(schema.data).file[0])
                request = message_factory.GetMessageClass(pool.FindMessageTypeByName(schema.name)).FromString(
                    message.data
                )
                for tensor in (column.tensor for event in request.tick.events for column in event.batch.observations):
                    pictures.append(request.attachment[tensor.offset : tensor.offset + tensor.length])
    assert pictures == [bytes([step]) * 20_000 for step in range(4)]
    assert notes == [{"ended": "the server is closed"}]


def test_it_holds_no_token_label_or_launch_command(path):
    token = "swordfish-0123456789"

    class Blabber(Counter):
        name = f"I know {token}"
        labels = {"database": "hunter2"}  # noqa: RUF012

        def info(self, agent):
            return {"said": f"it is {token}"}

        def advance(self):
            super().advance()
            if self.advances == 2:
                raise RuntimeError(f"Bearer {token}")

    with serving(Blabber(), record=path, token=token) as server, bridge.VectorEnv(server) as envs:
        server.launch([sys.executable, "-c", "pass", "--password=opensesame"], labels={"key": "letmein"})
        envs.reset(options={"note": token})
        envs.step([0])
        with pytest.raises(SimulatorError, match=token):
            envs.step([0])
    content = unpacked(path)
    assert b"Bearer [token]" in content
    assert [word for word in (token, "hunter2", "opensesame", "letmein") if word.encode() in content] == []
    (episode,) = Recording(path).episodes(unfinished=True)
    assert episode.infos == [{"said": "it is [token]"}] * 2


def test_a_token_that_json_escapes_is_blanked_in_a_note(path):
    token = 'sword"fish-0123456789'
    with serving(Counter(), record=path, token=token) as server, bridge.Fleet(server) as fleet:
        fleet.reset()
        fleet.members[0].connection.close(f"it said {token}")
    assert Recording(path).simulators[0].ended_because == "it said [token]"


def test_an_array_that_happens_to_spell_the_token_is_unchanged(path):
    with serving(Wide(16), record=path, token="a" * 8) as server, bridge.VectorEnv(server) as envs:
        envs.reset()
        envs.step(np.full((1, 16), ord("a"), np.uint8))
    assert next(Recording(path).episodes(unfinished=True)).actions.tobytes() == b"a" * 16
    with pytest.raises(UsageError, match="at least 8 characters"):
        bridge.Server("127.0.0.1:0", record=path.with_name("other"), token="a")


def test_a_file_is_never_replaced_and_an_empty_one_is_not_left(path, server):
    with pytest.raises(ListenError):
        bridge.Server(server.address, tcp_address=server.tcp_address, record=path)
    with serving(Counter(), record=path) as recording, bridge.Fleet(recording):
        assert path.exists()
    assert not path.exists()
    path.write_text("precious")
    with pytest.raises(UsageError, match="exists"):
        bridge.Server("127.0.0.1:0", record=path)
    assert path.read_text() == "precious"
    with pytest.raises(bridge.BridgeError, match="cannot write the recording"):
        bridge.Server("127.0.0.1:0", record=path / "inside-a-file.mcap")


def test_frames_that_outrun_the_disk_are_all_kept(path):
    with serving(Wide(2**21), record=path) as server, bridge.VectorEnv(server) as envs:
        envs.reset()
        for _ in range(12):
            envs.step(zeros(envs))
    (episode,) = Recording(path).episodes(unfinished=True)
    assert (episode.observations == np.arange(13)[:, None]).all()


TRAINER = """
import sys
from tests.support.recorded import *
with serving(Counter(2, length=5), record=sys.argv[1]) as server, bridge.VectorEnv(server) as envs:
    envs.reset(seed=0)
"""


def test_a_killed_trainer_leaves_a_readable_file(path):
    script = TRAINER + "    while True:\n        envs.step([1, 1])"
    with subprocess.Popen([sys.executable, "-c", script, path]) as trainer:
        try:
            wait_until(lambda: path.exists() and path.stat().st_size > 8000 and next(Recording(path).episodes(), None))
        finally:
            trainer.kill()
    recording = Recording(path)
    assert not recording.is_complete
    assert {(episode.agent, episode.return_) for episode in recording.episodes()} == {(0, 55), (1, 66)}
    assert "cut off" in summarize(path)


@needs_file_size_limit
def test_a_write_that_fails_stops_the_steps_but_not_the_release(path):
    script = """
        import resource, sys
        from tests.support.recorded import *
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with serving(counter := Counter(), record=sys.argv[1]) as server:
            with bridge.VectorEnv(server) as envs:
                envs.reset()
                try:
                    while True:
                        envs.step([1])
                except bridge.recording.RecordingError as error:
                    print(error)
            wait_until(lambda: counter.releases)
    """
    run = subprocess.run([sys.executable, "-B", "-c", textwrap.dedent(script), path], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert f"cannot write the recording {path}: File too large" in run.stdout
    assert not Recording(path).is_complete


def test_a_file_cut_anywhere_gives_its_whole_chunks(path):
    with serving(Counter(length=2), record=path) as server, bridge.VectorEnv(server) as envs:
        envs.reset()
        for episodes in (1, 2):
            for _ in range(3):
                envs.step([0])
            wait_until(lambda: len(list(Recording(path).episodes())) == episodes)  # noqa: B023
    content, cut, counts = path.read_bytes(), path.with_name("cut.mcap"), []
    for size in range(200, len(content), 61):
        cut.write_bytes(content[:size])
        found = list(Recording(cut).episodes())
        assert all(episode.return_ == 20 for episode in found)
        counts.append(len(found))
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2}


def test_a_damaged_file_is_an_error_and_never_other_data(path):
    with serving(Counter(length=2), record=path) as server:
        count(server)
    content, damaged = path.read_bytes(), path.with_name("damaged.mcap")
    expected, refusals = [episode.observations.tolist() for episode in Recording(path).episodes()], 0
    with path.open("rb") as stream:
        chunks = [index.chunk_start_offset for index in make_reader(stream).get_summary().chunk_indexes]
    for place in (*chunks, *range(0, len(content), 37)):
        damaged.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            assert [episode.observations.tolist() for episode in Recording(damaged).episodes()] == expected
        except UsageError:
            refusals += 1
    assert refusals > 10


def test_other_files_are_refused_by_name(path):
    def write(**metadata):
        with path.open("wb") as stream:
            (writer := Writer(stream)).start()
            for name, facts in metadata.items():
                writer.add_metadata(name, facts)
            writer.finish()

    for make, message in (
        (lambda: None, "cannot read the recording"),
        (lambda: path.write_text(""), "not an MCAP file"),
        (write, "not a recording by envbridge"),
        (lambda: write(envbridge={"format": "2"}), "has format 2.*upgrade envbridge"),
    ):
        make()
        with pytest.raises(UsageError, match=message):
            Recording(path)


def test_a_restarted_simulator_has_a_number_for_each_life(path):
    class Mortal(Counter):
        def advance(self):
            super().advance()
            if self.advances == 5:
                raise SystemExit(1)

    with serving(Mortal(length=3, name="game"), record=path) as server, bridge.VectorEnv(server) as envs:
        Threads(server).serve(Counter(length=3, name="game"))
        envs.reset()
        for _ in range(9):
            envs.step([1])
    recording = Recording(path)
    assert [(one.number, one.replaces) for one in recording.simulators] == [(0, None), (1, 0)]
    assert "connection" in recording.simulators[0].ended_because
    assert [(episode.simulator, episode.return_) for episode in recording.episodes()] == [(0, 33), (1, 33)]
    assert "in place of simulator 0" in summarize(path)
