"""Plug-in files for tests."""

import textwrap
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
HEAD = "import numpy as np\nimport torch\nfrom torch import nn\nimport hybrid\n"


def write_plugin(path, body):
    path.write_text(HEAD + textwrap.dedent(body))
    return path


def module(kind, forward, init="pass", name="mine", parameters=""):
    """A plug-in whose forward(x, mask) returns `forward`. It may use self.layer and mean()."""
    sizes = "width" if kind == "pooling" else "width, outputs"
    return f"""
def mean(x, mask):
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

@hybrid.register_{kind}("{name}")
class Mine(nn.Module):
    def __init__(self, {sizes}, {parameters}):
        super().__init__()
        self.layer = nn.Linear(width, {sizes.split()[-1]})
        {init}

    def forward(self, x, mask):
        return {forward}
"""
