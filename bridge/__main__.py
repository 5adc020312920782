"""`python -m bridge` is the `envbridge` command."""

from bridge.cli.main import main

main()
