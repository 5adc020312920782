"""Every rule of an episode's life, as operations on columns. Nothing above `bridge.fleet` may use it."""
