"""Launches and compilations over the run. A trace gives the time of each to the second."""

import math
from collections import Counter
from datetime import datetime

from markupsafe import Markup

from tritonparse import words
from tritonparse.report.pictures.svg import Canvas
from tritonparse.trace.model import Trace

_WIDTH, _LEFT, _BAND, _GAP = 1200, 150, 34, 8
_MOST_BARS, _MOST_TICKS = 150, 8
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_DAY = 86_400


def draw_timeline(trace: Trace) -> Markup | None:
    if trace.is_filtered:
        return None  # launches are timed for the whole trace, not by kernel
    bands = {
        ("Compilations", "compiling"): _by_time(Counter(variant.timestamp for variant in trace.variants)),
        ("Tuning runs", "tuning"): _by_time({at: n.benchmark_launches for at, n in trace.seconds.items()}),
        ("Launches", "measured"): _by_time({at: n.launches for at, n in trace.seconds.items()}),
    }
    bands = {band: counts for band, counts in bands.items() if counts}
    times = [at for counts in bands.values() for at in counts]
    if not times or (span := int((max(times) - min(times)).total_seconds()) + 1) < 3:
        return None
    step = _round_up(span / _MOST_BARS)
    bars = math.ceil(span / step)
    bar_width, start = (_WIDTH - _LEFT) / bars, min(times)
    height = len(bands) * (_BAND + _GAP)
    canvas = Canvas(_WIDTH, height + 14, "Compilations and launches over the run")
    for row, ((name, style), counts) in enumerate(bands.items()):
        binned: Counter[int] = Counter()
        for at, count in counts.items():
            binned[int((at - start).total_seconds()) // step] += count
        floor, highest = row * (_BAND + _GAP) + _BAND, max(binned.values())
        canvas.text("", 0, floor - 16, name)
        canvas.text("faint", 0, floor - 2, f"up to {highest:,} in {words.duration(step)}")
        canvas.path("grid", f"M{_LEFT} {floor}H{_WIDTH}")
        for bar, count in sorted(binned.items()):
            tall = max(_BAND * count / highest, 2)
            hint = f"{count:,} after {words.duration(bar * step) if bar else '0 s'}"
            canvas.box(style, _LEFT + bar * bar_width, floor - tall, bar_width - 1, tall, hint)
    for tick in range(0, span - span // 20, _round_up(span / _MOST_TICKS)):
        canvas.text(
            "faint", _LEFT + tick / step * bar_width, height + 9, words.duration(tick) if tick else "0"
        )
    return canvas.finish()


def _round_up(seconds: float) -> int:
    return next((length for length in _ROUND_SECONDS if length >= seconds), math.ceil(seconds / _DAY) * _DAY)


def _by_time(counts: dict[str, int]) -> dict[datetime, int]:
    times = {}
    for text, count in counts.items():
        try:
            if count:
                times[datetime.fromisoformat(text).replace(tzinfo=None)] = count
        except ValueError:
            continue
    return times
