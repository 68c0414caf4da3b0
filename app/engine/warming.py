"""Making a stored model ready for its first call, before the server reports that it is ready."""

import json
from contextlib import suppress

from webnn_server.app.engine.catalog import Catalog
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.model import StoredModel
from webnn_server.app.errors import DeviceLostError, ServiceError
from webnn_server.app.graph.samples import sample_feeds
from webnn_server.app.graph.size_search import accepted_sizes
from webnn_server.app.store.base import SIZES_NOTE
from webnn_server.ops.sizes import Sizes

# A larger call takes so long that what a rehearsal saves it would not show.
_MOST_REHEARSED_WORK = 2e10


def _served_sizes(note: bytes) -> list[Sizes]:
    with suppress(ValueError, TypeError):  # a note may be missing or cut short
        return [dict(sizes) for sizes in json.loads(note)]
    return []


def _warm_at(engine: Engine, model: StoredModel, sizes: Sizes) -> bool:
    """Compile, load and rehearse a call at these sizes. Tell whether the graph accepts them."""
    graph = model.graph
    if not all(isinstance(size := sizes.get(x), int) and size >= 0 for x in graph.dimensions):
        return False
    try:
        plan = engine.prepare(model, sizes)
    except DeviceLostError:
        raise
    except ServiceError:
        return False
    # Made-up data must not decide a size, or it would compile plans that nobody needs.
    is_predictable = not (graph.counts or graph.loops) and graph.readings.keys() <= {*graph.inputs}
    takes_feeds = not (plan.cut or plan.roomy_inputs)
    if is_predictable and takes_feeds and plan.work <= _MOST_REHEARSED_WORK:
        with suppress(ServiceError):  # made-up data may break the model's rules
            engine.compute(model, sample_feeds(graph, sizes))
    return True


def warm(engine: Engine, catalog: Catalog, name: str) -> bool:
    """Put a model on the device, compiled for the sizes that it served before.

    It blocks, and tells whether it found any sizes that the model accepts.
    """
    model, store = catalog.open(catalog.resolve(name)), catalog.store
    if served := _served_sizes(store.note(model.id, SIZES_NOTE)):
        # Each plan notes itself again. So one that crashes the driver cannot stop every start.
        store.keep_note(model.id, b"", SIZES_NOTE)
    warmed = [sizes for sizes in served if _warm_at(engine, model, sizes)]
    if warmed:
        model.on_new_plan(model)  # under a second name its plans are not new, and note nothing
        return True
    guessed = accepted_sizes(model.graph)
    return guessed is not None and _warm_at(engine, model, guessed)
