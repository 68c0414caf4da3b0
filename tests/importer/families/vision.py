"""Picture classifiers."""

from benchmarks.models import mobilenet, resnet18, vit
from tests.importer.families import RealModel, at_sizes, exported

# Batch, height and width.
PICTURES = [
    (2, 45, 70), (1, 1, 1), (1, 224, 224), (1, 32, 32), (1, 31, 33), (3, 3, 3), (1, 7, 200),
    (1, 200, 7), (4, 64, 64), (1, 63, 65), (1, 97, 101), (2, 128, 96), (1, 150, 150),
    (1, 223, 225), (1, 240, 320), (5, 16, 17), (1, 2, 1), (1, 129, 127), (8, 33, 1), (1, 256, 256),
]  # fmt: skip

MODELS = [
    RealModel(
        "resnet18",
        "`timm/resnet18.a1_in1k`",
        lambda: resnet18().path,
        at_sizes(lambda *size: resnet18(*size).inputs, PICTURES),
    ),
    RealModel(
        "mobilenet",
        "MobileNetV2's layers, with random weights",
        lambda: mobilenet().path,
        at_sizes(lambda *size: mobilenet(*size).inputs, PICTURES),
    ),
    RealModel(
        "vit",
        "`google/vit-base-patch16-224`",
        lambda: exported("vit"),
        at_sizes(lambda: vit().inputs),
    ),
]
