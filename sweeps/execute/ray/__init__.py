"""The only part that talks to Ray. `executor.OnRay` is the way in."""
