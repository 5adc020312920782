"""Serves a game that was made with the Godot RL Agents plugin."""
