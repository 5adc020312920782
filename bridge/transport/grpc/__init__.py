"""The gRPC lane."""
