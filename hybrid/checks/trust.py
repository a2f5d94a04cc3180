"""The option `trust_columns`, by which a user overrules a check."""

from hybrid.errors import InputError
from hybrid.notices import notify
from hybrid.reading.options import ReadOptions
from hybrid.spelling import key


def stop_unless_trusted(
    column: str, fault: str, remedy: str, options: ReadOptions, where: str = ""
) -> None:
    """Refuse a column unless it is trusted. `fault` completes "the column 'x' …".

    Only `where` may name a bag, as models keep cautions.
    """
    if key(column) in map(key, options.covariates):
        remedy = "Correct it, or take it out of `covariates`"
    if key(column) not in map(key, options.trust_columns):
        raise InputError(
            f"the column {column!r} {fault}{where}. {remedy}. If it is right as it is, list it in "
            "`trust_columns`."
        )
    notify(f"The column {column!r} {fault}. It is used, as `trust_columns` lists it.", True)


def to_leave_out(columns: list[str], reason: str, options: ReadOptions) -> list[str]:
    """Return the features that the user has not asked for. `reason` completes "it is …"."""
    asked = set(map(key, [*options.feature_columns, *options.trust_columns]))
    for column in columns:
        if key(column) in asked:
            notify(f"The column {column!r} is {reason}. It is trained on, as you asked.", True)
    return [column for column in columns if key(column) not in asked]
