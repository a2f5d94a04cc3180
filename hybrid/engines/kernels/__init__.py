"""Compiled CPU kernels. Others know only `coverage.covers` and `run.FusedRun`."""
