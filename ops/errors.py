"""What an operator raises. The graph checker adds the label and the place in the request."""


class ArgumentError(Exception):
    """A call breaks the specification. `argument` is the parameter or option at fault."""

    def __init__(self, message: str, argument: str | None = None) -> None:
        super().__init__(message)
        self.argument = argument


class CapacityError(Exception):
    """A valid call needs more than the device or the compiler can address."""


def require(condition: object, argument: str | None, message: str) -> None:
    """Raise an `ArgumentError` about `argument` unless the condition holds."""
    if not condition:
        raise ArgumentError(message, argument)
