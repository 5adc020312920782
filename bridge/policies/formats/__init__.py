"""One reader for each kind of policy file."""
