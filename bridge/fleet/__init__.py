"""Many simulators, stepped as one."""
