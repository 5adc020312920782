import socket
import threading

import pytest

from bridge.client.adapters.mlagents.simulator import UnitySimulator
from tests.unity.player import Player


@pytest.fixture
def connect():
    """Makes the adapter as for the editor, with a player on a thread, so that a test can look inside both."""
    threads = []
    simulators = []

    def connect(player, **arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        threads.append(threading.Thread(target=player.play, args=(port,), daemon=True))
        threads[-1].start()
        simulators.append(UnitySimulator(port=port, **{"warmup": 12, **arguments}))
        return simulators[-1]

    yield connect
    for simulator in simulators:
        simulator.close()
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive(), "the game did not end with its adapter"


@pytest.fixture
def play(connect, serve):
    """Serves a scene, and returns its player."""

    def play(scene, **arguments):
        player = Player(scene)
        serve(connect(player, **arguments))
        return player

    return play
