# The headers of a Python from before the stable ABI that nanobind needs, and the tools that pack.
name: wheel
channels: [conda-forge, nodefaults]
dependencies: [python=3.11, patchelf, wheel]
