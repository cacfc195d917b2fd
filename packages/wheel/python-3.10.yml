# The headers of a Python from before the stable ABI that nanobind needs.
name: wheel
channels: [conda-forge, nodefaults]
dependencies: [python=3.10]
