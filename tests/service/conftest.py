from contextlib import ExitStack

import pytest

from tests.service.support import served_in_process
from webnn_server.app.api.application import create_app
from webnn_server.app.settings import Settings


@pytest.fixture
def serve(tmp_path):
    """Starts apps in this process, all on one store. Without `engine`, each has its own."""
    with ExitStack() as stack:

        def start(engine=None, **settings):
            app = create_app(Settings(store=str(tmp_path), **settings), engine)
            return stack.enter_context(served_in_process(app))

        yield start
