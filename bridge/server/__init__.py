"""The trainer's side: listening for simulators, and launching them."""
