"""Launches and compilations over the run. A trace gives the time of each to the second."""

import math
from collections import Counter
from datetime import datetime

from markupsafe import Markup

from tritonparse import words
from tritonparse.report.pictures.svg import Canvas
from tritonparse.trace.model import Trace

_WIDTH, _LEFT, _BAND, _GAP = 1200, 150, 34, 8
_MOST_BARS = 150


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
    step = math.ceil(span / _MOST_BARS)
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
            hint = f"{count:,} after {bar * step} s"
            canvas.box(style, _LEFT + bar * bar_width, floor - tall, bar_width - 1, tall, hint)
    for bar in range(0, bars - bars // 20, math.ceil(bars / 8)):
        canvas.text("faint", _LEFT + bar * bar_width, height + 9, words.duration(bar * step) if bar else "0")
    return canvas.finish()


def _by_time(counts: dict[str, int]) -> dict[datetime, int]:
    times = {}
    for text, count in counts.items():
        try:
            if count:
                times[datetime.fromisoformat(text).replace(tzinfo=None)] = count
        except ValueError:
            continue
    return times
