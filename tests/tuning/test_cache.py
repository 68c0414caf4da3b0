import json
from dataclasses import replace

import pytest

from webnn_server.app.engine.tuning_cache import TuningCache
from webnn_server.app.errors import StorageError
from webnn_server.app.runtime.adapters import Adapter
from webnn_server.shaders.tuning import GPU

CARD = Adapter("Radeon ../RX (NAVI21)", "Mesa 25.0", "DiscreteGPU", "Vulkan", None)
TUNED = GPU.but(strip=7, strip_outputs=8)


@pytest.fixture
def saved(tmp_path):
    kept = TuningCache(tmp_path / "new", CARD, "gpu")
    kept.save(TUNED)
    return kept


def test_each_adapter_and_set_has_its_own(saved, caplog):
    folder = saved.path.parent
    assert TuningCache(folder, CARD, "gpu").load() == TUNED
    assert TuningCache(folder, CARD, "cpu").load() is None
    assert TuningCache(folder, replace(CARD, name="Arc"), "gpu").load() is None
    assert TuningCache(folder / "absent", CARD, "gpu").load() is None
    assert not caplog.records


@pytest.mark.parametrize("changed", ["driver", "name"])
def test_another_driver_makes_it_stale_and_loses_nothing(saved, caplog, changed):
    adapter = replace(CARD, **{changed: f"{CARD.name} 2"})
    later = TuningCache(saved.path.parent, adapter, "gpu")
    assert later.load() is None
    later.path.write_bytes(saved.path.read_bytes())
    assert later.load() is None
    assert ["another driver" in line for line in caplog.messages] == [True, True]
    later.save(GPU)
    assert (saved.load(), later.load()) == (TUNED, GPU)


@pytest.mark.parametrize("slices", ["4 slices", "16 slices"])
def test_a_file_that_counts_its_slices_is_used(saved, slices):
    record = json.loads(saved.path.read_text())
    record["tuning"]["thin_tile"] = slices
    saved.path.write_text(json.dumps(record))
    assert saved.load() == TUNED.but(thin_tile="slices")


def test_a_file_of_release_0_2_is_used_and_then_replaced(saved, caplog):
    record, folder = json.loads(saved.path.read_text()), saved.path.parent
    record["key"]["release"], record["tuning"]["winograd_channels"] = "0.2.0", 32
    record["tuning"]["attention_team"] = 4
    saved.path.unlink()
    old = folder / "radeon-rx_gpu_0123456789ab.json"
    old.write_text(json.dumps(record))
    assert TuningCache(folder, CARD, "gpu").load() == TUNED
    assert not caplog.records
    TuningCache(folder, CARD, "gpu").save(GPU)
    assert list(folder.iterdir()) == [old]
    assert TuningCache(folder, CARD, "gpu").load() == GPU


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: b"",
        lambda text: text[:100],
        lambda text: b"\xff\x00" * 9,
        lambda text: b"[" * 100_000,
        lambda text: b"null",
        lambda text: text.replace(b'"strip": 7', b'"strip": 0'),
        lambda text: text.replace(b'"strip": 7', b'"strip": [7]'),
        lambda text: text.replace(b'"strip": 7,', b""),
        lambda text: text.replace(b'"strip": 7', b'"strip": 7, "new\\nline": 1'),
    ],
)
def test_a_damaged_file_is_ignored_with_one_line(saved, caplog, damage):
    saved.path.write_bytes(damage(saved.path.read_bytes()))
    assert saved.load() is None
    (line,) = caplog.messages
    assert f"{saved.path}, which is damaged" in line
    assert "\n" not in line


def test_a_file_from_an_editor_is_read(saved):
    text = saved.path.read_text().replace('"strip": 7', '"strip": 14.0')
    saved.path.write_text(text, "utf-8-sig", newline="\r\n")
    assert json.dumps(saved.load().strip) == "14"


def test_a_folder_that_cannot_be_used(saved, caplog):
    blocked = TuningCache(saved.path, CARD, "gpu")
    assert blocked.load() is None
    assert "cannot be read" in caplog.text
    with pytest.raises(StorageError, match="--tuning"):
        blocked.require_writable()
