"""The protocol with no I/O: messages, spaces, tensors and the agent ledger, used by both ends."""
