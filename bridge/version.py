"""The version of the package, which reports name too."""

__version__ = "0.1.0"
