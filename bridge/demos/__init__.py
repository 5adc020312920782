"""Built-in simulators, and the names by which `envbridge sim` finds these and others."""
