"""Rules of the maths library that only some drivers' compilers punish."""

import re

import pytest

from webnn_server.shaders.templates import ENVIRONMENT

FILES = ENVIRONMENT.list_templates(filter_func=lambda name: name.startswith("maths/"))
RETURN_IN_A_BLOCK = re.compile(r"^(?: {8,}| +if .*\{ )return\b.*", re.MULTILINE)


@pytest.mark.parametrize("name", FILES)
def test_no_function_returns_from_inside_a_branch(name):
    """SwiftShader's compiler runs out of memory on a kernel with a few dozen such calls."""
    source, _, _ = ENVIRONMENT.loader.get_source(ENVIRONMENT, name)
    assert RETURN_IN_A_BLOCK.findall(source) == []
