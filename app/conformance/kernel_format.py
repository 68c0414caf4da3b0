"""Reads the format of published WebGPU kernel tests: one ONNX operator, with generated inputs."""

import math
from itertools import cycle, islice
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)
from pydantic.alias_generators import to_camel

from webnn_server.app.conformance.cases import (
    MAX_GENERATED_ELEMENTS,
    Case,
    ExpectedOutput,
    Tolerance,
    in_argument_order,
)
from webnn_server.app.errors import InvalidError, TooLargeError, shown, within
from webnn_server.app.graph.documents import read_document
from webnn_server.app.graph.tensors import spell
from webnn_server.ops import OPERATORS
from webnn_server.ops.operator import EXTENSION_TYPES
from webnn_server.ops.parameters import UnsignedList
from webnn_server.ops.tensor import DataType

DEFAULT_FLOAT_TOLERANCE = 1e-5
_REFERENCE_PREFIX = "#/fixtureArrays/"
_UNIQUE_OUTPUTS = ("y", "indices", "inverse_indices", "counts")
_Arrays = dict[str, list[Any]]


class _KernelDocument(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)


class _Reference(_KernelDocument):
    target: StrictStr = Field(alias="$ref")


class _ListedData(_KernelDocument):
    kind: Literal["values", "cycle"]
    values: list[Any] | _Reference

    def generate(self, count: int, data_type: DataType, arrays: _Arrays) -> Any:
        values = self.values
        if isinstance(values, _Reference):
            name = values.target.removeprefix(_REFERENCE_PREFIX)
            if name not in arrays:
                raise InvalidError(f"{shown(values.target)} is not in fixtureArrays", ("values",))
            values = arrays[name]
        return values if self.kind == "values" else list(islice(cycle(values), count))


class _ConstantData(_KernelDocument):
    kind: Literal["constant"]
    value: StrictBool | StrictInt | StrictFloat | StrictStr

    def generate(self, count: int, data_type: DataType, arrays: _Arrays) -> Any:
        return self.value


class _LinspaceData(_KernelDocument):
    kind: Literal["linspace"]
    start: float
    end: float

    def generate(self, count: int, data_type: DataType, arrays: _Arrays) -> Any:
        with np.errstate(all="ignore"):
            points = np.linspace(self.start, self.end, count)
        return spell(points if data_type.is_float else np.rint(points))


class _WaveData(_KernelDocument):
    kind: Literal["fillFloat32"]
    sin_step: float
    cos_step: float
    scale: float = 1

    def generate(self, count: int, data_type: DataType, arrays: _Arrays) -> Any:
        steps = np.arange(count)
        with np.errstate(all="ignore"):
            return spell(
                (np.sin(steps * self.sin_step) + np.cos(steps * self.cos_step)) * self.scale
            )


class _DataKind(_KernelDocument):
    kind: Literal["values", "cycle", "constant", "linspace", "fillFloat32"]


def _with_known_kind(data: Any) -> Any:
    """Check the `kind` first, for a clearer error than pydantic's union would give."""
    _DataKind.model_validate(data)
    return data


_GeneratedData = Annotated[
    _ListedData | _ConstantData | _LinspaceData | _WaveData,
    Field(discriminator="kind"),
    BeforeValidator(_with_known_kind),
]


class _KernelTensor(_KernelDocument):
    dtype: DataType
    shape: UnsignedList
    data: _GeneratedData | None = None
    tolerance: NonNegativeFloat | None = None
    rel_tolerance: NonNegativeFloat | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_extension(self) -> bool:
        return self.dtype in EXTENSION_TYPES or self.size == 0

    def to_json(self, arrays: _Arrays) -> dict[str, Any]:
        tensor: dict[str, Any] = {
            "descriptor": {"dataType": self.dtype.value, "shape": list(self.shape)}
        }
        if self.data is not None:
            with within("data"):
                tensor["data"] = self.data.generate(self.size, self.dtype, arrays)
        ExpectedOutput.model_validate(tensor).stated_tensor()
        return tensor

    def allowed_error(self, fallback: float | None) -> Tolerance:
        absolute, relative = (
            fallback if self.tolerance is None else self.tolerance,
            self.rel_tolerance,
        )
        if absolute is None and relative is None and self.dtype.is_float:
            absolute = relative = DEFAULT_FLOAT_TOLERANCE
        return Tolerance(metric_type="ATOL", value=absolute or 0, relative=relative or 0)


class _KernelCase(_KernelDocument):
    name: StrictStr
    attrs: dict[str, Any] = {}
    inputs: dict[str, _KernelTensor]
    outputs: dict[str, _KernelTensor] = Field(min_length=1)
    tolerance: NonNegativeFloat | None = None


class _KernelFile(_KernelDocument):
    op: StrictStr | None = None
    fixture_arrays: _Arrays = {}
    cases: list[_KernelCase]


def _convert(case: _KernelCase, operator: str, arrays: _Arrays) -> Case:
    def tensors(side: str) -> dict[str, Any]:
        converted = {}
        for name, tensor in getattr(case, side).items():
            with within(side, name):
                converted[name] = tensor.to_json(arrays)
        return converted

    expected = tensors("outputs")
    first, *_ = tolerances = [
        output.allowed_error(case.tolerance) for output in case.outputs.values()
    ]
    for output, tolerance in zip(expected.values(), tolerances, strict=True):
        if tolerance != first:
            output["tolerance"] = tolerance.to_json()
    options = dict(case.attrs)
    outputs: str | list[str] = next(iter(expected))
    if operator == "unique":
        outputs = list(_UNIQUE_OUTPUTS)
        if options.get("sorted") in (0, 1):  # ONNX has no boolean attributes
            options["sorted"] = bool(options["sorted"])
    inputs = in_argument_order(operator, case.inputs)
    arguments = [{name: name} for name in inputs] + ([{"options": options}] if options else [])
    graph: dict[str, Any] = {
        "inputs": tensors("inputs"),
        "operators": [{"name": operator, "arguments": arguments, "outputs": outputs}],
        "expectedOutputs": expected,
    }
    operands = (*case.inputs.values(), *case.outputs.values())
    if OPERATORS[operator].is_extension or any(tensor.is_extension for tensor in operands):
        graph["extensions"] = True
    return Case(case.name, graph, first)


def _check_size(file: _KernelFile) -> None:
    total = 0
    for index, case in enumerate(file.cases):
        for side in ("inputs", "outputs"):
            for name, tensor in getattr(case, side).items():
                total += 0 if isinstance(tensor.data, _ConstantData) else tensor.size
                if total > MAX_GENERATED_ELEMENTS:
                    raise TooLargeError(
                        f"with this tensor the file stands for {total} elements; "
                        f"the limit is {MAX_GENERATED_ELEMENTS}",
                        ("cases", index, side, name, "shape"),
                    )


def read_kernel_cases(document: Any, stem: str) -> list[Case]:
    file = read_document(_KernelFile, document)
    _check_size(file)
    name = (file.op or stem).removeprefix("ai.onnx.")
    operator = "roundEven" if name.lower() == "round" else name[:1].lower() + name[1:]
    if operator not in OPERATORS:
        source = '"op"' if file.op else 'without "op", the file\'s name'
        raise InvalidError(f"{source} is the operator, but {shown(name)} is none")
    cases = []
    for index, case in enumerate(file.cases):
        with within("cases", index):
            cases.append(_convert(case, operator, file.fixture_arrays))
    return cases
