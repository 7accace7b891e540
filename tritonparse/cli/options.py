"""Reading the values of options that several commands share."""

import re

import click

from tritonparse.errors import TraceError

_SIZE = re.compile(r"(\d{1,12}(?:\.\d+)?) ?(?:([kmg])(i?))?b?")


def read_rank(context: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
    if text is None:
        return None
    from tritonparse.trace import selection

    try:
        return selection.read_rank(text)
    except TraceError as error:
        raise click.BadParameter(str(error)) from None


def read_size(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise click.BadParameter(f"{text!r} is no size; try 10MB, 1.5GB or 512KiB")
    power = " kmg".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
