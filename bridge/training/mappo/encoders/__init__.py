"""Turns any observation of numbers into one row of features. Each encoder mirrors an input of the weights format."""
