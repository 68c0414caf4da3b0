"""RapidOCR's detector, direction classifier and recogniser, from its makers' package."""

from functools import partial

import numpy as np

from tests.importer.families import RealModel, at_sizes, from_package

# Letters of 5 × 3 cells, row by row.
_GLYPHS = {
    "C": "111100100100111",
    "E": "111100111100111",
    "F": "111100111100100",
    "H": "101101111101101",
    "L": "100100100100111",
    "O": "111101101101111",
    "P": "111101111100100",
    "T": "111010010010010",
    "U": "101101101101111",
}


def page(batch, height, width):
    """Lines of block letters, 48 pixels apart. On noise the detector would give only zeros."""
    generator = np.random.default_rng((batch, height, width))
    glyphs = np.array([list(map(int, cells)) for cells in _GLYPHS.values()]).reshape(-1, 5, 3)
    glyphs = np.pad(glyphs.repeat(6, 1).repeat(5, 2), ((0, 0), (9, 9), (3, 3)))
    chosen = generator.integers(len(glyphs), size=(batch, height // 48 + 1, width // 21 + 1))
    ink = glyphs[chosen].transpose(0, 1, 3, 2, 4).reshape(batch, 1, chosen.shape[1] * 48, -1)
    grain = generator.normal(0, 0.05, (batch, 3, height, width))
    return {"x": (0.9 - 1.8 * ink[..., :height, :width] + grain).astype(np.float32)}


def _model(name, title, file, sizes):
    path = partial(from_package, "rapidocr==3.10.0", f"rapidocr/models/{file}.onnx")
    return RealModel(f"ocr_{name}", f"RapidOCR 3.10's {title}", path, at_sizes(page, sizes))


MODELS = [
    _model("det", "detector", "PP-OCRv6_det_small", [(1, 192, 320), (2, 96, 160)]),
    _model("cls", "classifier", "ch_ppocr_mobile_v2.0_cls_mobile", [(6, 48, 192), (1, 48, 101)]),
    _model("rec", "recogniser", "PP-OCRv6_rec_small", [(2, 48, 320), (1, 48, 437)]),
]
