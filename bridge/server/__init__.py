"""The trainer's side: listening, launching, and stepping many simulators as one fleet."""
