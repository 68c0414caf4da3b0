"""A slice of the tests on other drivers and compilers: `make test-drivers`.

It needs a process of its own, since Vulkan reads its variables once.
"""

import os
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from jinja2.meta import find_referenced_templates

from tests.device.checks import assert_matches_reference, ulp
from tests.drivers import compilers
from tests.drivers.degraded import degrade
from tests.drivers.slice import four_bit_products, large_product, run_larger_graphs, run_suites
from tests.drivers.validation import layer_environment, write_twice_without_a_barrier
from tests.outside import unavailable
from tests.tuning.candidates import check_candidates
from webnn_server.app.engine.engine import Engine
from webnn_server.app.runtime import slices
from webnn_server.app.runtime.adapters import list_adapters
from webnn_server.app.runtime.pipelines import Pipelines
from webnn_server.shaders.templates import ENVIRONMENT

SWIFTSHADER = Path(os.environ.get("SWIFTSHADER", "/usr/lib/chromium/vk_swiftshader_icd.json"))
SETS = ("cpu", "gpu")


class Run(NamedTuple):
    templates: dict[str, str]  # by the text of each shader that ran
    validation_reports: str


@pytest.fixture(scope="module")
def validation_log(tmp_path_factory):
    """Adds SwiftShader to the system's drivers, and puts them all under the validation layer."""
    if not SWIFTSHADER.exists():
        unavailable(f"needs Chromium's {SWIFTSHADER} (or set SWIFTSHADER)")
    folder = tmp_path_factory.mktemp("validation")
    log = folder / "log"
    os.environ.update(layer_environment(folder, log), VK_ADD_DRIVER_FILES=str(SWIFTSHADER))
    list_adapters()
    if not log.exists():
        unavailable("needs the Khronos validation layer (Debian: vulkan-validationlayers)")
    return log


def on_swiftshader(engines, patch):
    run_larger_graphs(engines[-1:])  # the candidates include the other set's kernels
    run_suites(engines, turn=0)
    check_candidates(engines[-1])


def degraded_and_in_pieces(engines, patch):
    """Every grid runs in two pieces, as those of long work do."""

    def halves(pace, task):
        yield from (range(task.groups // 2), range(task.groups // 2, task.groups))

    patch.setattr(slices, "ONE_SUBMIT_SECONDS", 0)
    patch.setattr(slices, "SLICE_SECONDS", 0)
    patch.setattr(slices.SubmitSlicer, "_pieces", halves)
    cpu, gpu = map(degrade, engines)
    run_larger_graphs([cpu, gpu])
    run_suites(engines, turn=1)
    # Mesa 26's products, which prefetch. Without 64-bit words, Tint compiles them too.
    recent = {"has_slow_loads": False, "has_few_registers": False, "has_int64": False}
    cpu.target = replace(cpu.target, **recent)
    assert_matches_reference(cpu, *four_bit_products(rows=(1, 101)), ulp(0))


DRIVERS = {"swiftshader": on_swiftshader, "llvmpipe": degraded_and_in_pieces}


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in DRIVERS],
)
def run(request, validation_log):
    """The slice on one driver, with every result checked."""
    validation_log.write_text("")  # of an earlier test's planted hazard, or of Chromium's reports
    templates, get = {}, Pipelines.get

    def noted(pipelines, kernel):
        templates[kernel.source] = kernel.name
        return get(pipelines, kernel)

    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setattr(Pipelines, "get", noted)
        engines = [stack.enter_context(closing(Engine(request.param, each))) for each in SETS]
        DRIVERS[request.param](engines, patch)
    return Run(templates, validation_log.read_text())


def with_those_they_use(templates):
    for name in templates:
        yield name
        source, _, _ = ENVIRONMENT.loader.get_source(ENVIRONMENT, name)
        yield from with_those_they_use(find_referenced_templates(ENVIRONMENT.parse(source)))


def test_the_slice_passes_and_has_every_template(run):
    used = {f"kernels/{name}.wgsl" for name in ("subgroup_size", *run.templates.values())}
    every = ENVIRONMENT.list_templates(filter_func=lambda name: name.startswith("kernels/"))
    missing = set(every) - set(with_those_they_use(used))
    assert not missing, "add a graph that reaches each of these to tests/drivers/slice.py"


@pytest.mark.xdist_group("swiftshader")
def test_swiftshader_shows_an_assumed_subgroup_size(validation_log):
    with closing(Engine("swiftshader", "cpu")) as engine:
        engine.target = replace(engine.target, subgroup_size=8)
        with pytest.raises(AssertionError, match=r"^y "):
            assert_matches_reference(engine, *large_product(), ulp(0))


def test_validation_reports_nothing_but_a_hazard(run, validation_log):
    assert run.validation_reports == ""
    write_twice_without_a_barrier()
    assert "SYNC-HAZARD-WRITE-AFTER-WRITE" in validation_log.read_text()


def assert_only_the_last_is_refused(compiler, templates, bad, words):
    *complaints, last = compiler([*templates, bad])
    named = zip(templates.values(), complaints, strict=True)
    assert {name: text for name, text in named if text} == {}
    assert words in last


def test_tint_compiles_every_shader(run):
    # 64-bit integers are wgpu's own extension. SwiftShader lacks it, so there this is all of them.
    standard = {text: name for text, name in run.templates.items() if "<u64>" not in text}
    divergent = """@compute @workgroup_size(8) fn main(@builtin(local_invocation_index) lane: u32) {
        if (lane == 0u) { workgroupBarrier(); } }"""
    assert_only_the_last_is_refused(compilers.tint, standard, divergent, "uniform control flow")


def test_naga_translates_every_shader_to_msl_and_hlsl(run):
    doubles = """@group(0) @binding(0) var<storage, read_write> x: f64;
        @compute @workgroup_size(1) fn main() { x *= x; }"""
    assert_only_the_last_is_refused(compilers.naga, run.templates, doubles, "msl: ")
