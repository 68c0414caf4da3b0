"""What is benchmarked. Every engine gets the same ONNX file; ours through `webnn-server import`."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

from benchmarks import models, synthetic
from benchmarks.contenders import Job
from benchmarks.models import Model
from benchmarks.released import OURS


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable[[Path], Model]
    is_listed: bool = True  # the others check that nothing is tuned to the listed sizes
    races_ncnn: bool = False
    allowed_error: float = 1e-4  # of the largest output

    def prepare(self, folder: Path) -> Job:
        return imported(self.make(folder), folder / "model.safetensors")


def imported(model: Model, bundle: Path, command: list[str] = OURS) -> Job:
    """Write a model's bundle with the importer of `command`."""
    sizes = [f"--dim={name}={size}" for name, size in model.dimensions.items()]
    subprocess.check_output([*command, "import", model.path, *sizes, "-o", bundle])
    return Job(model.path, model.dimensions, bundle, model.inputs)


def generated(build: Callable[..., None], *sizes: int) -> Callable[[Path], Model]:
    def make(folder: Path) -> Model:
        network = synthetic.Network()
        build(network, *sizes)
        onnx.save(network.model(), folder / "model.onnx")
        return Model(folder / "model.onnx", network.feeds)

    return make


WORKLOADS = (
    Workload("matmul 1024³", generated(synthetic.matmul, 1024, 1024, 1024)),
    Workload("matmul 1001×999×1003", generated(synthetic.matmul, 1001, 999, 1003)),
    Workload("matrix-vector 4096²", generated(synthetic.matrix_vector, 4096, 4096)),
    Workload("conv 3×3, 64→64, 56²", generated(synthetic.convolution, 64, 64, 56, 3)),
    Workload("conv 1×1, 128→256, 56²", generated(synthetic.convolution, 128, 256, 56, 1)),
    Workload("depthwise 3×3, 144, 56²", generated(synthetic.convolution, 144, 144, 56, 3, 144)),
    Workload("softmax 4096×1024", generated(synthetic.softmax, 4096, 1024)),
    Workload("layer norm 4096×768", generated(synthetic.layer_normalization, 4096, 768)),
    Workload("fused chain of 7, 4M", generated(synthetic.chain, 4096, 1024)),
    Workload("MiniLM 1×128", lambda _: models.minilm()),
    Workload("ResNet-18", lambda _: models.resnet18(), races_ncnn=True),
    Workload("MobileNetV2-style 224²", generated(synthetic.mobilenet, 224), races_ncnn=True),
    Workload("distilgpt2, one step", lambda _: models.distilgpt2_step()),
    Workload("add 16M", generated(synthetic.add, 1 << 24), is_listed=False),
    Workload("matmul 300×2000×700", generated(synthetic.matmul, 300, 2000, 700), is_listed=False),
    Workload(
        "conv 5×5, 40→72, 45²", generated(synthetic.convolution, 40, 72, 45, 5), is_listed=False
    ),
    Workload(
        "int4 matrix-vector 576×49152",
        generated(synthetic.four_bit_matrix_vector, 576, 49152),
        is_listed=False,
    ),
    Workload("MiniLM 3×45, padded", lambda _: models.minilm((45, 30, 9)), is_listed=False),
    Workload(
        "MobileNetV2-style 150²",
        generated(synthetic.mobilenet, 150),
        is_listed=False,
        races_ncnn=True,
    ),
    Workload(
        "MobileNetV2-style, odd channels",
        generated(synthetic.mobilenet, 224, 2),
        is_listed=False,
        races_ncnn=True,
    ),
    Workload(
        "MiniLM 1×128, quantized",
        lambda _: models.minilm(file="model_quantized"),
        is_listed=False,
        allowed_error=0.1,  # a last bit can tip a rounding to 8 bits, and the layers spread that
    ),
)
