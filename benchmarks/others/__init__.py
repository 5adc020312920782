"""The floors and the other bridges. Each module is a program that `benchmarks.others.programs` starts."""
