"""A slide's patches as tiles that QuPath imports, with their scores as measurements."""

import json
import math

import numpy as np

from sweeps.apply.explanation.colours import Layer
from sweeps.apply.explanation.instances import Slide


def geojson(slide: Slide, layer: Layer, pixels_per_unit: float) -> bytes:
    """`layer` colours the tiles."""
    assert slide.coordinates is not None
    corners = np.round(slide.coordinates.corners * pixels_per_unit, 2)
    side = round(slide.coordinates.side * pixels_per_unit, 2)
    colours = np.rint(255 * layer.colours.to_rgba(layer.values)[:, :3]).astype(int).tolist()
    measured = slide.instances.filter(regex="^(row|attention|score(_.*)?)$").to_dict("records")
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [
                    [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
                ],
            },
            "properties": {
                "objectType": "tile",
                "color": colour,
                "measurements": {k: float(f"{v:.7g}") for k, v in own.items() if math.isfinite(v)},
            },
        }
        for (x, y), colour, own in zip(corners.tolist(), colours, measured, strict=True)
        if math.isfinite(x + y)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    return json.dumps(collection, separators=(",", ":")).encode()
