"""The tally of a store's bytes, which spares an upload from listing every bundle."""

from collections.abc import Collection
from dataclasses import dataclass

_FEWEST_UPLOADS = 100


@dataclass(frozen=True)
class Usage:
    """An estimate of the bytes in a store. It may be too high, so a refusal needs a recount."""

    used: int
    uploads_left: int  # until the next count, which finds what was added behind our backs

    @classmethod
    def counted(cls, sizes: Collection[int]) -> "Usage":
        """Start a tally from the sizes of all bundles.

        A count of n bundles is trusted for n uploads, so counting costs each upload a constant
        time.
        """
        return cls(sum(sizes), max(len(sizes), _FEWEST_UPLOADS))

    @classmethod
    def parse(cls, text: bytes) -> "Usage | None":
        try:
            used, uploads_left = map(int, text.split())
        except ValueError:
            return None
        return cls(used, uploads_left) if used >= 0 and uploads_left > 0 else None

    def after_upload(self, size: int) -> "Usage":
        return Usage(self.used + size, self.uploads_left - 1)

    def after_deletion(self, size: int) -> "Usage":
        return Usage(self.used - size, self.uploads_left)

    def __bytes__(self) -> bytes:
        return b"%d %d" % (self.used, self.uploads_left)
