"""Says what a picture shows, with a model that was trained on ImageNet, such as a ResNet."""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import webnn_server as ml

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's red, green and blue

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="an ONNX file, a bundle, or hf://OWNER/REPO/FILE")
parser.add_argument("picture")
parser.add_argument("--url", help="a server's; without one the model runs in this process")
given = parser.parse_args()

config = Path(hf_hub_download("google/vit-base-patch16-224", "config.json"))
labels = json.loads(config.read_bytes())["id2label"]  # ImageNet's
picture = ImageOps.fit(Image.open(given.picture).convert("RGB"), (224, 224))
pixels = ((np.asarray(picture) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1).astype(np.float32)

session = ml.InferenceSession(given.model, url=given.url, token=os.environ.get("WEBNN_TOKEN"))
[[logits]] = session.run(None, {session.get_inputs()[0].name: pixels[None]})
odds = np.exp(logits - logits.max())
for index in np.argsort(-odds)[:5]:
    print(f"{odds[index] / odds.sum():6.1%}  {labels[str(index)]}")
