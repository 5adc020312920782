"""Written by `make generate` from the schema in proto/. Do not edit."""
