from sweeps.cli import command

raise SystemExit(command())
