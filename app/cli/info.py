"""`webnn-server info`."""

from rich.table import Table

from webnn_server.app.cli.options import (
    AdapterOption,
    TuningOption,
    VariantsOption,
    console,
)
from webnn_server.app.engine.engine import Engine
from webnn_server.app.engine.tuning_cache import TuningCache
from webnn_server.app.runtime.adapters import choose_adapter, list_adapters
from webnn_server.app.settings import read_settings


def info(
    adapter: AdapterOption = None, variants: VariantsOption = None, tuning: TuningOption = None
) -> None:
    """List the adapters, the one that would be chosen, and its limits."""
    settings = read_settings(adapter=adapter, variants=variants, tuning=tuning)
    engine = Engine(settings.adapter, settings.variants, settings, tuning=settings.tuning)
    adapters = Table("", "Adapter", "Driver", "Type", "Backend", box=None)
    found = engine.submit(list_adapters).result()
    chosen = choose_adapter(found, settings.adapter)
    for number, each in enumerate(found):
        adapters.add_row(f"#{number}{' chosen' * (each is chosen)}", *each.to_json().values())
    target = engine.target
    limits = Table(show_header=False, box=None)
    limits.add_row("Kernels", target.variants)
    kept = TuningCache(settings.tuning, engine.device.adapter, target.variants).path
    limits.add_row("Tuned", f"yes, by {kept}" if target.tuned else "no: run `webnn-server tune`")
    limits.add_row("Subgroup size in use", str(target.subgroup_size or "none"))
    limits.add_row("Largest tensor", f"{engine.max_tensor_bytes:,} bytes")
    limits.add_row("Largest binding", f"{target.max_binding_bytes:,} bytes")
    limits.add_row("Bindings in a kernel", str(target.max_bindings))
    limits.add_row("Most work in a compute", f"{engine.limits.max_work:.3g} operations")
    for what, size in (
        ("Memory", settings.max_memory_bytes),
        ("Limit on device memory", engine.limits.max_device_bytes),
        ("Limit on host memory", settings.max_host_bytes),
    ):
        limits.add_row(what, f"{size:,} bytes")
    limits.add_row("Store", settings.store)
    console.print(adapters, "", limits)


COMMAND = "info", info
