"""What a command's exit code says, besides 0 for success."""

EXIT_FAILED_GATE = 1
EXIT_USAGE = 2
EXIT_INFRASTRUCTURE = 3
