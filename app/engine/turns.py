"""When a long job lets others run. For the device thread only."""

from collections.abc import Callable

from webnn_server.app.engine.device_thread import DeviceThread

# A pause costs the job's scratch, which no other job can share meanwhile, so short jobs make none.
FIRST_TURN_SECONDS = 0.5


class TurnTaking:
    """`fits` says whether room can be made for so many bytes."""

    def __init__(self, thread: DeviceThread, fits: Callable[[int], bool]) -> None:
        self.promised_bytes = 0
        self._thread, self._fits = thread, fits
        self._paused = self._awaiting_room = 0

    def should_pause(self) -> bool:
        job = self._thread.running
        job.caller.require_present()
        if not self._thread.has_waiting:
            return False
        # While a job waits for room, no new one settles in, or that wait might never end.
        return job.has_paused or (job.seconds > FIRST_TURN_SECONDS and not self._awaiting_room)

    def pause(self, promised: int = 0) -> None:
        self._paused += 1
        self.promised_bytes += promised
        try:
            self._thread.pause()
        finally:
            self._paused -= 1
            self.promised_bytes -= promised

    def await_room(self, size: int) -> None:
        while self._paused and not self._fits(size):
            self._awaiting_room += 1
            try:
                self._thread.pause()
            finally:
                self._awaiting_room -= 1
