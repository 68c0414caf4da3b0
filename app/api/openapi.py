"""OpenAPI descriptions for routes that read their own bodies."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema

from webnn_server.app.api.access import is_public
from webnn_server.app.api.bodies import BINARY
from webnn_server.app.api.forms import FORM
from webnn_server.app.api.problems import PROBLEM
from webnn_server.app.graph.bundle import write_bundle
from webnn_server.app.graph.check import check_graph
from webnn_server.app.graph.documents import (
    ComputeDocument,
    Document,
    GraphDocument,
    ShapesDocument,
)
from webnn_server.app.graph.oip import InferenceRequest
from webnn_server.app.store import content_id

EXAMPLE_GRAPH: dict[str, Any] = {
    "inputs": {
        "x": {
            "descriptor": {"dataType": "float32", "shape": [2, 3]},
            "data": [[-1, 5, 0], [3, 0, 7]],
        },
        "floor": {
            "descriptor": {"dataType": "float32", "shape": [3]},
            "constant": True,
            "data": [0, 1, 2],
        },
    },
    "operators": [{"name": "max", "arguments": {"a": "x", "b": "floor"}, "outputs": "y"}],
    "outputs": ["y"],
}
EXAMPLE_INPUTS = {"inputs": {"x": EXAMPLE_GRAPH["inputs"]["x"]["data"]}}
EXAMPLE_SHAPES = {"inputs": {"x": [2, 3]}}
EXAMPLE_INFERENCE = {
    "inputs": [{"name": "x", "shape": [2, 3], "datatype": "FP32", "data": [-1, 5, 0, 3, 0, 7]}]
}
EXAMPLE_ID = content_id(write_bundle(check_graph(EXAMPLE_GRAPH)))
_FILE = {"type": "string", "format": "binary"}
_BINARY_CONTENT = {BINARY: {"schema": _FILE}}
_MODEL_FORM = {
    "type": "object",
    "required": ["model"],
    "additionalProperties": False,
    "properties": {
        "model": {**_FILE, "description": "The ONNX file."},
        "data": {
            "type": "array",
            "items": _FILE,
            "description": "Its external data files, each under its file name.",
        },
    },
}
TAKES_MODEL = {"requestBody": {"required": True, "content": {FORM: {"schema": _MODEL_FORM}}}}


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    name: str = Field(description="The WebNN error, such as TypeError.")
    pointer: str = Field(description="A JSON pointer into the request.")
    names: list[str] = Field([], description="Only where a graph's names prevent its deletion.")


class InferenceError(BaseModel):
    error: str


class CompiledDescriptor(BaseModel):
    data_type: str = Field(alias="dataType")
    shape: list[int | str | None] = Field(
        description="A name where each call sets the size, and null where the data decides it."
    )


class GraphDescription(BaseModel):
    id: str
    inputs: dict[str, CompiledDescriptor]
    outputs: dict[str, CompiledDescriptor]
    optional_inputs: dict[str, CompiledDescriptor] = Field(
        {}, alias="optionalInputs", description="The inputs that have a default, if there are any."
    )
    booleans: list[str] = Field([], description="As in the graph, if it has any.")
    names: list[str] = Field(description="Pages from other origins are not told them.")


class ListedGraph(GraphDescription):
    error: str | None = Field(None, description="Only where the stored bundle cannot be read.")


class GraphList(BaseModel):
    graphs: list[ListedGraph]


class NameDocument(Document):
    id: str = Field(description="A stored graph's id, or a name that it has.")


class NameList(BaseModel):
    names: dict[str, str] = Field(description="The id that each name points to.")


class OutputTensor(BaseModel):
    descriptor: CompiledDescriptor
    data: list[float | str]


class Outputs(BaseModel):
    outputs: dict[str, OutputTensor]


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


def takes(model: type[BaseModel], example: Any, *, binary: bool = True) -> dict[str, Any]:
    """Return the OpenAPI description of a request body that its route reads itself."""
    content = {"application/json": {"schema": _reference(model), "example": example}}
    return {
        "requestBody": {"required": True, "content": content | (_BINARY_CONTENT if binary else {})}
    }


PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "A problem document",
        "content": {PROBLEM: {"schema": _reference(Problem)}},
    }
    for status in ("4XX", "5XX")
}
INFERENCE_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"description": "An error", "model": InferenceError} for status in PROBLEMS
}
GIVES_TENSORS: dict[int | str, dict[str, Any]] = {
    200: {"model": Outputs, "content": _BINARY_CONTENT}
}
GIVES_BUNDLE: dict[int | str, dict[str, Any]] = {200: {"content": _BINARY_CONTENT}}


def add_schemas(app: FastAPI, *, has_token: bool) -> None:
    """Add the request bodies' schemas and the token to the app's OpenAPI document.

    Call it after every route has been added.
    """
    generate = app.openapi

    def with_schemas() -> dict[str, Any]:
        document = generate()
        _, schemas = models_json_schema(
            [
                (model, "validation")
                for model in (
                    GraphDocument,
                    ComputeDocument,
                    ShapesDocument,
                    NameDocument,
                    InferenceRequest,
                    Problem,
                )
            ],
            ref_template="#/components/schemas/{model}",
        )
        document["components"]["schemas"].update(schemas["$defs"])
        if has_token:
            scheme = {"type": "http", "scheme": "bearer"}
            document["components"]["securitySchemes"] = {"token": scheme}
            for path, operations in document["paths"].items():
                for operation in operations.values():
                    operation["security"] = [] if is_public(path) else [{"token": []}]
        return document

    app.openapi = with_schemas  # type: ignore[method-assign]
