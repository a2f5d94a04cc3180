"""A user's own term, which is added to any network's loss."""

import torch
from torch import Tensor

from hybrid.errors import InputError
from hybrid.networks.output import Output
from hybrid.training.plugin import users_code
from hybrid.training.settings import Settings

_PADDING = 1e-12  # in place of an attention of zero, whose logarithm has no gradient


def term_of(settings: Settings, output: Output, targets: Tensor, is_labelled: Tensor) -> Tensor:
    """Call the term on the batch's labelled bags."""
    term = settings.term
    assert term is not None
    if not is_labelled.any():
        return output.logits.new_zeros(())
    if output.attention is not None:
        output = output._replace(attention=output.attention.clamp(min=_PADDING))
    shown = Output._make(None if part is None else part[is_labelled] for part in output)
    try:
        with users_code(str(term)):
            value = term.factory(
                shown, targets[is_labelled], **{k: settings[k] for k in term.parameters}
            )
    except InputError as error:
        if "NoneType" in str(error) and output.attention is None:
            error.args = (
                f"{error}. This network gives no attention. Use one that does, such as abmil.",
            )
        raise
    if isinstance(value, int | float):
        value = output.logits.new_tensor(value)
    if not isinstance(value, Tensor) or value.numel() != 1:
        shape = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
        raise InputError(f"{term} returned {shape}. It must return one number, such as a mean.")
    if output.logits.requires_grad and not value.requires_grad and value != 0:
        raise InputError(
            f"{term} gives no gradient, so it would change nothing. Compute it from `output` with "
            "torch, and don't detach it or call .item()."
        )
    return torch.sum(value)
