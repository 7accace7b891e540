"""The chips that we can stand in for."""

from typing import NamedTuple

from tritonparse.errors import TritonParseError

_KIB = 1024


class Chip(NamedTuple):
    backend: str  # "cuda" or "hip"
    arch: int | str  # 90 or "gfx942"
    warp_size: int
    max_shared_bytes: int  # of one block; it decides which kernels fit
    sm_count: int  # of a typical card, for programs that size their grid by it
    max_threads_per_sm: int

    @property
    def target(self) -> str:
        return f"{self.backend}:{self.arch}"

    @property
    def capability(self) -> tuple[int, int]:
        """As `torch.cuda.get_device_capability` gives it."""
        if isinstance(self.arch, int):
            return divmod(self.arch, 10)
        return int(self.arch[3:-2]), int(self.arch[-2])


_CHIPS = [
    Chip("cuda", 75, 32, 64 * _KIB, 40, 1024),
    Chip("cuda", 80, 32, 163 * _KIB, 108, 2048),
    Chip("cuda", 86, 32, 99 * _KIB, 84, 1536),
    Chip("cuda", 87, 32, 163 * _KIB, 16, 1536),
    Chip("cuda", 89, 32, 99 * _KIB, 128, 1536),
    Chip("cuda", 90, 32, 227 * _KIB, 132, 2048),
    Chip("cuda", 100, 32, 227 * _KIB, 148, 2048),
    Chip("cuda", 103, 32, 227 * _KIB, 148, 2048),
    Chip("cuda", 120, 32, 99 * _KIB, 170, 1536),
    Chip("cuda", 121, 32, 99 * _KIB, 48, 1536),
    Chip("hip", "gfx90a", 64, 64 * _KIB, 104, 2048),
    Chip("hip", "gfx942", 64, 64 * _KIB, 304, 2048),
    Chip("hip", "gfx950", 64, 160 * _KIB, 256, 2048),
    Chip("hip", "gfx1100", 32, 64 * _KIB, 48, 2048),
    Chip("hip", "gfx1101", 32, 64 * _KIB, 30, 2048),
    Chip("hip", "gfx1200", 32, 64 * _KIB, 16, 2048),
    Chip("hip", "gfx1201", 32, 64 * _KIB, 32, 2048),
]
CHIPS = {chip.target: chip for chip in _CHIPS}


def parse_target(text: str) -> Chip:
    """Find the chip for "cuda:90" or "hip:gfx942". The vendors' own "sm_90" and "gfx942" do too."""
    arch = text.strip().lower().removeprefix("cuda:").removeprefix("sm").removeprefix("_")
    chip = CHIPS.get(f"cuda:{arch}") or CHIPS.get(f"hip:{text.strip().lower().removeprefix('hip:')}")
    if chip is None:
        raise TritonParseError(f"unknown target {text!r}; choose from {', '.join(CHIPS)}")
    return chip
