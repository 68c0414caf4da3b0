"""Buffers that a call needs only while it runs, shared by all graphs. For the device thread only.

A kernel must write whatever is later read in them: they hold what the last call left.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from time import monotonic

import wgpu

from webnn_server.app.runtime.device import Access, Device
from webnn_server.app.runtime.slices import MemoryBudget, Slices
from webnn_server.shaders.counting import round_up

Slot = tuple[Access, Hashable]  # a kind of buffer, and which of that kind
Needs = Mapping[Slot, int]
IDLE_SECONDS = 30
# A user whose call needs under this part of its reserve gives the rest back, if that is much.
_SLACK_PART, _LEAST_SLACK = 1 / 8, 8 << 20
# One for a long call that has paused, and one for the short calls that pass it.
_KEPT_WORKSPACES = 2


class Workspace:
    """The buffers for one call at a time. Each is as large as any user's reserve for its slot.

    Calls get the same buffers again and again, so their bind groups stay cached.
    """

    def __init__(self, device: Device) -> None:
        self.buffers: dict[Slot, wgpu.GPUBuffer] = {}
        self.total_bytes, self.is_lent = 0, False
        self.last_use: dict[Hashable, float] = {}
        self._device = device
        self._reserves: dict[Hashable, Needs] = {}
        self._sizes: dict[Slot, Counter[int]] = defaultdict(Counter)

    def reserve(self, user: Hashable, needs: Needs) -> int:
        """Note a user's needs, and return the bytes that `allocate` must add to meet them."""
        held = self._reserves.get(user, {})
        if (reserve := self._next_reserve(held, needs)) is not held:
            self._replace_reserve(user, reserve)
        self.last_use[user] = monotonic()
        return sum(max(self._sizes[slot]) for slot in needs if slot not in self.buffers)

    def allocate(self, needs: Needs) -> None:
        for slot in needs.keys() - self.buffers.keys():
            self.buffers[slot] = self._device.create_buffer(max(self._sizes[slot]), slot[0])
            self.total_bytes += self.buffers[slot].size

    def forget(self, user: Hashable) -> None:
        self._replace_reserve(user, {})
        del self._reserves[user]
        self.last_use.pop(user, None)

    def clear(self) -> None:
        for user in list(self.last_use):
            self.forget(user)

    def _next_reserve(self, held: Needs, needs: Needs) -> Needs:
        """Grow what is too small by a margin, since a decoder's needs grow with every token."""
        reserved, needed = sum(held.values()), sum(needs.values())
        if not held or (needed < reserved * _SLACK_PART and reserved - needed > _LEAST_SLACK):
            return needs
        most = self._device.target.max_buffer_bytes // 16 * 16
        grown = {
            slot: max(size, min(round_up(held.get(slot, 0) * 3 // 2, 16), most))
            for slot, size in needs.items()
            if size > held.get(slot, 0)
        }
        return {**held, **grown} if grown else held

    def _replace_reserve(self, user: Hashable, reserve: Needs) -> None:
        before, self._reserves[user] = self._reserves.get(user, {}), reserve
        for slot in before.keys() | reserve.keys():
            sizes = self._sizes[slot]
            sizes[before.get(slot, 0)] -= slot in before
            sizes[reserve.get(slot, 0)] += slot in reserve
            self._sizes[slot] = sizes = +sizes
            if slot in self.buffers and self.buffers[slot].size != max(sizes, default=0):
                self.total_bytes -= self.buffers[slot].size
                self._device.destroy_buffer(self.buffers.pop(slot))
            if not sizes:
                del self._sizes[slot]


class Scratch:
    """Lends workspaces. While a long call keeps one, others get a workspace of their own size."""

    def __init__(self, device: Device, budget: MemoryBudget) -> None:
        self.budget, self._device = budget, device
        self.workspaces: list[Workspace] = []
        self._forgotten: dict[Workspace, set[Hashable]] = {}  # while it was lent
        self._swept_at = monotonic()

    @property
    def total_bytes(self) -> int:
        return sum(each.total_bytes for each in self.workspaces)

    @property
    def idle_bytes(self) -> int:
        return sum(each.total_bytes for each in self._idle())

    def borrow(self, user: Hashable, needs: Needs, *, is_long: bool) -> Slices[Workspace]:
        """Lend buffers of at least these sizes, until `give_back`."""
        workspace = self._first_idle()
        missing = workspace.reserve(user, needs)
        if (missing or is_long) and not self.budget.has_room(missing, is_long=is_long):
            workspace.clear()  # memory is short, so there is none for margins or for other users
            yield from self.budget.make_room(sum(needs.values()), is_long=is_long)
            (workspace := self._first_idle()).clear()
            missing = workspace.reserve(user, needs)
        if missing:
            workspace.allocate(needs)
        workspace.is_lent = True
        return workspace

    def give_back(self, workspace: Workspace) -> None:
        workspace.is_lent = False
        for user in self._forgotten.pop(workspace, ()):
            workspace.forget(user)
        if self.workspaces.index(workspace) >= _KEPT_WORKSPACES:
            workspace.clear()
            self.workspaces.remove(workspace)

    def forget(self, user: Hashable) -> None:
        """Free what only this user needed."""
        for workspace in self.workspaces:
            if workspace.is_lent:
                self._forgotten.setdefault(workspace, set()).add(user)
            else:
                workspace.forget(user)

    def is_due_for_sweep(self) -> bool:
        """Tell whether to queue `forget_idle`. It is true once in a while, on any thread."""
        if is_due := bool(self.total_bytes) and monotonic() - self._swept_at > IDLE_SECONDS / 8:
            self._swept_at = monotonic()
        return is_due

    def forget_idle(self) -> None:
        for workspace in self._idle():
            for user, used in list(workspace.last_use.items()):
                if monotonic() - used > IDLE_SECONDS:
                    workspace.forget(user)

    def clear(self) -> None:
        """Free all that is not lent."""
        for workspace in self._idle():
            workspace.clear()

    def _idle(self) -> list[Workspace]:
        return [each for each in self.workspaces if not each.is_lent]

    def _first_idle(self) -> Workspace:
        if not self._idle():
            self.workspaces.append(Workspace(self._device))
        return self._idle()[0]
