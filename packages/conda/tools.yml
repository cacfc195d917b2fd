name: rattler
channels: [conda-forge, nodefaults]
dependencies: [rattler-build, patchelf]
