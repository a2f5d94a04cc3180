"""What a dry run says of the time and memory that the missing trials need."""

from sweeps.plan.packs import Pack

_UNITS = ((2 * 86400, 86400, "days"), (2 * 3600, 3600, "hours"), (120, 60, "minutes"))


def duration(seconds: float) -> str:
    unit, name = next(((u, n) for least, u, n in _UNITS if seconds >= least), (1, "seconds"))
    return f"{max(float(f'{seconds / unit:.2g}'), 2):,.0f} {name}"


def forecast(packs: list[Pack], workers: int, data_bytes: int) -> str:
    total, used = sum(pack.seconds for pack in packs), min(workers, len(packs))
    elapsed = max(total / used, max(pack.seconds for pack in packs))
    time = f"{duration(total)} on one core" + f", or {duration(elapsed)} on {used}" * (used > 1)
    memory = max(pack.memory for pack in packs) + data_bytes
    return (
        f"Estimated time: {time}. Estimated memory: {memory / 1e9:.1f} GB per worker. "
        "Either can be off by a factor of about three."
    )
