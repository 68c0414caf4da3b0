"""The JSON documents that clients send, checked for form only."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictStr, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from webnn_server.app.errors import InvalidError, Path, json_pointer, shown
from webnn_server.ops.parameters import Boolean, Dimension, UnsignedList
from webnn_server.ops.tensor import DataType, Descriptor

Name = Annotated[StrictStr, Field(min_length=1)]


class Document(BaseModel):
    """The base of JSON documents: members are in camel case, and unknown ones are refused."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")


class DescriptorDocument(Document):
    data_type: DataType
    shape: UnsignedList

    def to_descriptor(self) -> Descriptor:
        return Descriptor(self.data_type, self.shape)


class InputDescriptorDocument(Document):
    data_type: DataType
    shape: tuple[Dimension, ...] = Field(description="A string names a size that each call sets.")

    def to_descriptor(self, named: Callable[[str], int]) -> Descriptor:
        shape = tuple(named(size) if isinstance(size, str) else size for size in self.shape)
        return Descriptor(self.data_type, shape)


class _WithData(Document):
    data: Any = Field(
        None, description="A flat or nested list, or one value that fills the tensor."
    )
    constant: Boolean = False


class TensorDocument(_WithData):
    descriptor: DescriptorDocument


class OperandDocument(_WithData):
    descriptor: InputDescriptorDocument


class OperatorDocument(Document):
    name: StrictStr
    arguments: dict[str, Any] | list[dict[str, Any]] = Field(
        description="By the specification's parameter names, or WPT's positional list."
    )
    outputs: Name | list[Name]


class GraphDocument(Document):
    inputs: dict[Name, OperandDocument]
    operators: list[OperatorDocument]
    outputs: list[Name] | None = None
    expected_outputs: dict[Name, Any] | None = None
    extensions: Boolean = False
    booleans: list[Name] = Field(
        [], description="The uint8 inputs and outputs that hold truth values: BOOL under /v2."
    )
    metadata: dict[StrictStr, StrictStr] = Field(
        {}, description="Notes on the model, such as its classes' names. /v2's config has them."
    )
    optional_inputs: dict[Name, tuple[Dimension, ...]] = Field(
        {}, description="The constants that a call may replace, each with the shape that it takes."
    )
    dimension_hints: list[Name] = Field(
        [], description="The named dimensions whose axes may differ in size within a call."
    )


class ComputeDocument(Document):
    inputs: dict[str, Any] = Field(description="By name: `{descriptor, data}`, or bare data.")
    outputs: list[str] | None = Field(None, description="The outputs to give; by default all.")


class ShapesDocument(Document):
    inputs: dict[str, UnsignedList] = Field(description="The shape of each input, by name.")


def explain(error: ValidationError, document: Any) -> tuple[str, Path]:
    """Turn a validation error into the end of a message, and the path to the faulty part.

    Of several faults, it picks the one that lies deepest in the document.
    """

    def locate(problem: ErrorDetails) -> Path:
        # A location also names the branches of unions, which are not in the document.
        path: list[str | int] = []
        node: Any = document
        steps: tuple[Any, ...] = problem["loc"]
        for step in steps:
            if (isinstance(node, dict) and step in node) or (
                isinstance(node, list) and isinstance(step, int) and step < len(node)
            ):
                path.append(step)
                node = node[step]
        return tuple(path)

    problem = max(error.errors(), key=lambda candidate: len(locate(candidate)))
    if problem["type"] == "missing":
        return f"lacks {shown(problem['loc'][-1])}", locate(problem)
    if problem["type"] == "extra_forbidden":
        lacking = [
            shown(other["loc"][-1])
            for other in error.errors()
            if other["type"] == "missing" and other["loc"][:-1] == problem["loc"][:-1]
        ]
        hint = f"; its object lacks {' and '.join(lacking)}" if lacking else ""
        return f"is not a known member{hint}", locate(problem)
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if problem["type"] in ("model_type", "dict_type"):
        reason = "it should be an object"
    reason = reason.replace("Tuple", "the list").replace("valid tuple", "list")
    return f"is {shown(problem['input'])}; {reason.removesuffix(' after validation')}", locate(
        problem
    )


DocumentType = TypeVar("DocumentType", bound=BaseModel)


def read_document(model: type[DocumentType], document: Any) -> DocumentType:
    """Validate parsed JSON against `model`, or raise an `InvalidError` that names the fault."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        complaint, path = explain(error, document)
        raise InvalidError(f"{json_pointer(path) or 'the document'} {complaint}", path) from None
