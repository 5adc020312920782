"""What became of the peers that dialled and were not admitted, for the error that says why nobody came."""

from collections import deque
from collections.abc import Callable, Sequence

from bridge.advice import advice
from bridge.errors import BridgeError, ConnectTimeoutError, ProtocolError, SilentSimulatorError
from bridge.transport.descriptors import descriptor_shortage


class Arrivals:
    """The listeners' threads write here, and a claim that runs out of time reads it."""

    def __init__(self) -> None:
        self.where = ""
        """Where to connect."""
        self.waiting_peers: Callable[[], int] = int
        """Counts the peers that a listener has not yet handed over."""
        self.greeting: set[object] = set()
        """The links whose Hello is awaited."""
        self.silent: deque[str] = deque(maxlen=3)
        self.refusals: deque[str] = deque(maxlen=3)
        self.bad_hello: ProtocolError | None = None

    def raise_bad_hello(self) -> None:
        """Raise the fault in the latest Hello that was refused, once."""
        error = self.bad_hello
        if error is not None:
            self.bad_hello = None
            raise error

    def timeout_error(self, summary: str, details: Sequence[str]) -> BridgeError:
        """The error for a claim that waited in vain."""
        details = [*(f"Refused {refusal}" for refusal in list(self.refusals)), *details]
        shortage = descriptor_shortage()
        if shortage is not None:
            return ConnectTimeoutError("\n".join([summary, shortage, *details]))
        if self.silent or self.greeting or self.waiting_peers():
            self.silent.clear()
            remedy = "Something connected but said nothing: a simulator must send Hello as its first message."
            return SilentSimulatorError("\n".join([remedy, summary, *details]))
        remedy = f"Start a simulator that connects to {self.where}{advice(', or raise `connect_timeout`')}."
        return ConnectTimeoutError("\n".join([summary, remedy, *details]))
