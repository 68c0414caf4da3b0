"""Element-wise primitives. Arguments broadcast, and a Python number takes the first one's type."""

from functools import reduce

from webnn_server.ops.ir.nodes import FunctionCall, Literal, Value, View
from webnn_server.ops.ir.views import broadcast, fill, is_plain_view, remap, reshape
from webnn_server.ops.shapes import broadcast_shapes
from webnn_server.ops.sizes import same, same_shape
from webnn_server.ops.tensor import DataType

_REGISTER_TYPES = {
    "f32": DataType.FLOAT32,
    "i32": DataType.INT32,
    "u32": DataType.UINT32,
    "i64": DataType.INT64,
    "u64": DataType.UINT64,
}


def invoke(function: str | None, data_type: DataType, *arguments: Value) -> Value:
    """Apply a maths library function by its full name."""
    shape = reduce(broadcast_shapes, (argument.shape for argument in arguments))
    if 0 in shape:
        return Literal(data_type, shape, 0)
    inputs = [broadcast(argument, shape) for argument in arguments]
    # Compute in the order that the data lies in, and transpose the result instead. A network
    # of convolutions thus stays channels-last from end to end, whatever its graph says.
    lead = next((a for a in arguments if same_shape(a.shape, shape) and not a.is_constant), None)
    if isinstance(lead, View) and is_plain_view(lead) and not lead.layout.is_identity:
        back = lead.layout.inverse() if same(lead.size, lead.source.size) else None
        if back is not None:
            inputs = [remap(value, lead.source.shape, back) for value in inputs]
            return remap(FunctionCall(data_type, function, inputs), shape, lead.layout)
    return FunctionCall(data_type, function, inputs)


def call(name: str, first: Value, *rest: Value | float, result: DataType | None = None) -> Value:
    """Apply the version of a function that suits the first argument's type."""
    others = [x if isinstance(x, Value) else fill(first.data_type, x) for x in rest]
    function = f"{name}_{first.data_type.storage.register}"
    return invoke(function, result or first.data_type, first, *others)


def test(name: str, first: Value, *rest: Value | float) -> Value:
    """Apply a predicate of the maths library, which gives uint8."""
    return call(name, first, *rest, result=DataType.UINT8)


def choose(condition: Value, yes: Value, no: Value | float) -> Value:
    """Return `yes` where the condition holds, and `no` elsewhere."""
    return call("choose", yes, no, condition)


def plain_name(name: str, data_type: DataType) -> str:
    return f"plain_{name}" if data_type.is_float else name


def _plain(name: str, a: Value, b: Value | float) -> Value:
    return call(plain_name(name, a.data_type), a, b)


# These four use the driver's float arithmetic, which may flush subnormals.
def add(a: Value, b: Value | float) -> Value:
    return _plain("add", a, b)


def sub(a: Value, b: Value | float) -> Value:
    return _plain("sub", a, b)


def mul(a: Value, b: Value | float) -> Value:
    return _plain("mul", a, b)


def div(a: Value, b: Value | float) -> Value:
    return _plain("div", a, b)


def clamp(x: Value, low: float, high: float) -> Value:
    return call("min", call("max", x, low), high)


def reinterpret(x: Value, data_type: DataType) -> Value:
    """Return the same register contents, stored as another type."""
    return x if x.data_type is data_type else invoke(None, data_type, x)


def copy(x: Value) -> Value:
    """Return a new value in row-major order, whatever lies beneath."""
    return reshape(FunctionCall(x.data_type, None, [x]), x.shape)


def as_words(x: Value) -> Value:
    """Return the same bits with a whole word for each element, for kernels that write one at a
    time.
    """
    return reinterpret(x, _REGISTER_TYPES[x.data_type.storage.register])


def widen(x: Value) -> Value:
    """Return the same numbers in a type that has arithmetic."""
    if x.data_type is DataType.FLOAT16:
        return invoke("f16_to_f32", DataType.FLOAT32, x)
    return as_words(x)


def cast(x: Value, data_type: DataType) -> Value:
    if x.data_type is data_type:
        return x
    x = widen(x)
    if data_type is DataType.BOOL:
        return call("not", test("equal", x, 0), result=data_type)
    if data_type is DataType.FLOAT16:
        return invoke("f32_to_f16", data_type, cast(x, DataType.FLOAT32))
    saturates = x.data_type.is_float
    have, want = x.data_type.storage.register, data_type.storage.register
    if have != want:
        x = invoke(f"{have}_to_{want}", _REGISTER_TYPES[want], x)
    if data_type.bits >= 32:
        return x
    if saturates:
        return reinterpret(clamp(x, *data_type.bounds), data_type)
    return call("low_bits", x, fill(DataType.UINT32, data_type.bits), result=data_type)
