"""Serves a ROS 2 robot, as a YAML file describes it."""
