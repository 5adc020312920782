"""Turns a saved policy into a file that runs without Python."""
