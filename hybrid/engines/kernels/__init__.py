"""Compiled CPU kernels. Code outside this folder knows only `engine.KernelEngine`."""
