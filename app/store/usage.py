"""The tally of a store's bytes, which spares an upload from listing every bundle."""

from collections.abc import Collection
from dataclasses import dataclass

_MIN_UPLOADS_BETWEEN_COUNTS = 100


@dataclass(frozen=True)
class Tally:
    """An estimate of the bytes in a store. It may be too high, so a refusal needs a recount."""

    used: int
    uploads_left: int  # until the next count, which finds files that other programs added

    @classmethod
    def counted(cls, sizes: Collection[int]) -> "Tally":
        """Start a tally from the sizes of all bundles.

        A count of n bundles is trusted for n uploads, so counting costs each upload a constant
        time.
        """
        return cls(sum(sizes), max(len(sizes), _MIN_UPLOADS_BETWEEN_COUNTS))

    @classmethod
    def parse(cls, text: bytes) -> "Tally | None":
        try:
            used, uploads_left = map(int, text.split())
        except ValueError:
            return None
        return cls(used, uploads_left) if used >= 0 and uploads_left > 0 else None

    def after_upload(self, size: int) -> "Tally":
        return Tally(self.used + size, self.uploads_left - 1)

    def after_deletion(self, size: int) -> "Tally":
        return Tally(self.used - size, self.uploads_left)

    def __bytes__(self) -> bytes:
        return b"%d %d" % (self.used, self.uploads_left)
