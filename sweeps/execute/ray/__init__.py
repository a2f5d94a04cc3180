"""This is the only part that talks to Ray. `executor.train_on_ray` is the way in."""
