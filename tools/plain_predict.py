"""The plain timm loop that `predict` is timed against: float32, batches of 32, one process.

python tools/plain_predict.py TIMM_MODEL WEIGHTS IMAGES
"""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors.torch import load_file

SIZE, BATCH = 224, 32


@torch.inference_mode()
def main(name: str, weights: str, images: str) -> None:
    sized = {"dynamic_img_size": True} if name.startswith("vit") else {}
    network = timm.create_model(name, num_classes=0, **sized).eval()  # type: ignore[arg-type]
    network.load_state_dict(load_file(weights))
    transform = timm.data.create_transform(SIZE, crop_pct=1.0)
    paths = sorted(Path(images).rglob("*.jpg"))
    for start in range(0, len(paths), BATCH):
        batch = (Image.open(path).convert("RGB") for path in paths[start : start + BATCH])
        network(torch.stack([transform(image) for image in batch]))


if __name__ == "__main__":
    main(*sys.argv[1:])
