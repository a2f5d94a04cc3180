"""What a dry run says of the time and memory that the missing trials need."""

from sweeps.console import duration
from sweeps.plan.packs import Pack


def forecast(packs: list[Pack], workers: int, data_bytes: int) -> str:
    total, used = sum(pack.seconds for pack in packs), min(workers, len(packs))
    elapsed = max(total / used, max(pack.seconds for pack in packs))
    time = f"{duration(total)} on one core" + f", or {duration(elapsed)} on {used}" * (used > 1)
    memory = max(pack.memory for pack in packs) + data_bytes
    return (
        f"Estimated time: {time}. Estimated memory: {memory / 1e9:.1f} GB per worker. "
        "Either can be off by a factor of about three."
    )
