"""The only part that talks to Ray: `session` connects, and `tuner` sends packs through Tune."""

from sweeps.dispatch.session import ray_session
from sweeps.dispatch.tuner import Listener, Placement, dispatch

__all__ = ["Listener", "Placement", "dispatch", "ray_session"]
