"""The Python API for running tasks and reading runs. `agenc_es` exports its public names."""
