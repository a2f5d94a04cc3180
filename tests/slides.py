"""Folders of small slides, which tests keep on disk as if they were large."""

import h5py
import numpy as np
import torch

from benchmarks.slides import grid, make_slide


def save(path, values, coords=None):
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".pt":
        torch.save(torch.from_numpy(values), path)
    else:
        with h5py.File(path, "w") as file:
            file["features"] = values
            if coords is not None:
                file["coords"] = coords


def write_slides(folder, count=12, suffix=".h5", patches=100, features=8):
    """Returns each slide's features in float32, and which of its patches are planted."""
    folder.mkdir(parents=True, exist_ok=True)
    arrays, planted = [], []
    for number in range(count):
        coords = grid(patches + 7 * number)
        values, own = make_slide(number, coords, features)
        save(folder / f"s{number:02}{suffix}", values, coords)
        arrays.append(values.astype(np.float32))
        planted.append(own)
    rows = [f"s{n:02},p{n // 4}{n % 2},{('normal', 'tumour')[n % 2]}" for n in range(count)]
    (folder / "labels.csv").write_text("\n".join(["slide_id,case_id,label", *rows]))
    return arrays, planted
