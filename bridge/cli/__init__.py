"""The `envbridge` command. One file for each subcommand, with no logic of its own."""
