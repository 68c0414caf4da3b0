"""Handing kernels from the thread that compiles a plan to the job that waits for that plan."""

from concurrent.futures import Future

from webnn_server.shaders.kernel import Kernel


class EarlyShaders:
    """The first `most` distinct shaders of a plan, each as a future that a job can sleep on."""

    def __init__(self, most: int) -> None:
        self.arrivals: list[Future[Kernel | None]] = [Future() for _ in range(most)]
        self._sources: set[str] = set()

    def offer(self, kernel: Kernel) -> None:
        count = len(self._sources)
        if count < len(self.arrivals) and kernel.source not in self._sources:
            self._sources.add(kernel.source)
            self.arrivals[count].set_result(kernel)

    def close(self) -> None:
        """Give None for all that have not arrived. No offer may follow."""
        for arrival in self.arrivals[len(self._sources) :]:
            arrival.set_result(None)
