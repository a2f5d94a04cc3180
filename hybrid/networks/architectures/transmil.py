"""The transformer of Shao, Bian, Chen, Wang, Zhang, Ji and Zhang (2021), for padded bags.

Its attention is the Nyström approximation of Xiong and others (2021), whose cost is linear in a
bag's size. Each bag gets the grid and the landmarks that it would get alone.
"""

import math
from typing import TYPE_CHECKING, cast

from hybrid.networks.architectures import Architecture
from hybrid.networks.options import FOR_SLIDES, DropoutOptions, HeadOptions, WidthOptions
from hybrid.options import Options, whole
from hybrid.training.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn

_KERNELS = (7, 5, 3)
_INVERSE_STEPS = 6


class LandmarkOptions(Options):
    landmarks: int = whole(
        16,
        1,
        4096,
        "The number of landmarks through which the attention passes. The paper has 256.",
    )


def _inverse(matrix: "Tensor") -> "Tensor":
    """Approach the pseudoinverses of [bag, head, n, n], whose rows sum to 1, by a few steps."""
    import torch

    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    guess = matrix.mT / matrix.sum(-2, keepdim=True).amax((1, 3), keepdim=True)
    for _ in range(_INVERSE_STEPS):
        near = matrix @ guess
        guess = guess @ (13 * identity - near @ (15 * identity - near @ (7 * identity - near))) / 4
    return guess


def build(settings: Settings, features: int, outputs: int) -> "nn.Module":
    """Build a dense layer, a class token, and two attention layers around a positional encoding."""
    import torch
    from torch import Tensor, nn
    from torch.nn import functional

    from hybrid.networks.classifiers import BlockNetwork
    from hybrid.networks.layers import Dense
    from hybrid.networks.output import Output

    width, landmarks = settings["xi"], settings["landmarks"]
    heads = min(settings["heads"], width)
    head_width = math.ceil(width / heads)

    class Attention(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm = nn.LayerNorm(width)
            self.qkv = Dense(width, 3 * heads * head_width, bias=False)
            self.output = Dense(heads * head_width, width)

        def forward(self, tokens: Tensor, lengths: Tensor, asking: int) -> tuple[Tensor, Tensor]:
            """Update the first `asking` of [bag, token, unit], and give the first's attention."""
            q, k, v = (
                self.qkv(self.norm(tokens)).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            )
            q = q / math.sqrt(head_width)
            # Zeros in front bring a bag to a multiple of the landmarks, which are runs' means.
            places = torch.arange(tokens.shape[1], device=tokens.device)
            zeros = -lengths % landmarks
            run = (lengths + zeros) // landmarks
            runs = ((places + zeros) // run).unsqueeze(1)  # past the last landmark for padding
            means = (runs == torch.arange(landmarks, device=tokens.device)[:, None]) / run[:, None]
            q_marks, k_marks = (means.to(q.dtype).unsqueeze(1) @ side for side in (q, k))
            to_tokens = (q_marks @ k.mT).masked_fill((places >= lengths)[:, None, None], -math.inf)
            of_zeros = zeros.to(q.dtype).log()[:, None, None].expand(-1, heads, landmarks, 1)
            to_tokens = torch.cat([to_tokens, of_zeros], -1).softmax(-1)[..., :-1]
            to_marks = (q[:, :, :asking] @ k_marks.mT).softmax(-1)
            between = _inverse((q_marks @ k_marks.mT).softmax(-1))
            update = (to_marks @ (between @ (to_tokens @ v))).transpose(1, 2).flatten(2)
            of_first = (to_marks[:, :, :1] @ between @ to_tokens).mean((1, 2))
            return tokens[:, :asking] + self.output(update), of_first

    class Transmil(BlockNetwork):
        def __init__(self) -> None:
            super().__init__(width, settings["dropout"])
            self.instance = Dense(features, width)
            self.token = Dense(1, width, bias=False, limit=1.0)
            self.first, self.second = Attention(), Attention()
            self.kernels = nn.ModuleList(Dense(n * n, width, False, 1 / n) for n in _KERNELS)
            self.bias = nn.Parameter(torch.zeros(width))  # of the three together
            self.norm = nn.LayerNorm(width)
            self.output = Dense(width, outputs)

        def embed(self, x: Tensor) -> Tensor:
            return self.instance(x).relu()

        def of_block(self, h: Tensor, mask: Tensor, keep: Tensor, targets: Tensor | None) -> Output:
            # A bag's first instances come again, until it fills a square.
            sizes, longest = mask.sum(1, keepdim=True), math.isqrt(h.shape[1] - 1) + 1
            squares = torch.arange(longest, device=h.device) ** 2
            sides = (squares < sizes).sum(1, keepdim=True)
            places = torch.arange(longest**2, device=h.device)
            tokens = torch.cat([self.token.weight.expand(len(h), 1, -1), _at(h, places % sizes)], 1)
            tokens, _ = self.first(tokens, sides**2 + 1, tokens.shape[1])
            tokens = torch.cat([tokens[:, :1], self._placed(tokens[:, 1:], sides, places)], 1)
            tokens, attention = self.second(tokens, sides**2 + 1, 1)
            pooled = self.norm(tokens[:, 0])
            # The approximation can give small negative weights.
            attention = attention[:, 1 : h.shape[1] + 1].clamp(min=1e-12) * mask
            logits = self.output(pooled * keep)
            return Output(logits, attention / attention.sum(1, keepdim=True), pooled=pooled)

        def _placed(self, tokens: Tensor, sides: Tensor, places: Tensor) -> Tensor:
            """Add three convolutions over each bag's square, in a corner of the largest one."""
            longest = math.isqrt(len(places))
            rows, columns = places // longest, places % longest
            is_inside = (rows < sides) & (columns < sides)
            grid = _at(tokens, (rows * sides + columns) * is_inside) * is_inside.unsqueeze(-1)
            layers = cast(list[Dense], list(self.kernels))
            padded = [
                functional.pad(layer.weight.T.reshape(-1, n, n), [(_KERNELS[0] - n) // 2] * 4)
                for layer, n in zip(layers, _KERNELS, strict=True)
            ]
            kernel = torch.stack(padded).sum(0)
            grid = grid.unflatten(1, (longest, longest)).permute(0, 3, 1, 2)
            added = functional.conv2d(grid, kernel[:, None], padding=_KERNELS[0] // 2, groups=width)
            back = (places // sides * longest + places % sides) * (places < sides**2)
            return tokens + _at(added.flatten(2).mT, back) + self.bias

    return Transmil()


def _at(tokens: "Tensor", places: "Tensor") -> "Tensor":
    """Pick from [bag, token, unit] the tokens at [bag, place]."""
    return tokens.gather(1, places.unsqueeze(-1).expand(-1, -1, tokens.shape[-1]))


ARCHITECTURE = Architecture(
    title="TransMIL",
    about="A transformer in which a bag's instances attend to each other. Their order counts.",
    build=build,
    option_groups=(WidthOptions, HeadOptions, LandmarkOptions, DropoutOptions),
    preset={"xi": 64, "heads": 4, "dropout": 0.25, **FOR_SLIDES},
    rough_size=lambda settings: (settings["xi"], 16),
    is_ragged=True,
)
