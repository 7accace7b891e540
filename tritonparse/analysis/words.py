"""Numbers as findings spell them."""


def figure(value: float) -> str:
    """Three significant digits, and never an exponent for everyday sizes."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def size(byte_count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if byte_count < 1024:
            return f"{figure(byte_count)} {unit}"
        byte_count /= 1024
    return f"{figure(byte_count)} TiB"
