"""Putting a prompt together."""

from tritonparse.ai.client import Message


def format_messages(messages: list[Message]) -> str:
    """A conversation as one text, each message under a `[role]` line."""
    return "\n\n".join(f"[{message.role}]\n{message.content}" for message in messages)


def truncate_context(
    text: str, max_chars: int, strategy: str = "tail", ellipsis: str = "... [truncated]"
) -> str:
    """At most `max_chars` characters: the "head", the "tail", or both ends ("middle") of `text`."""
    if strategy not in ("head", "tail", "middle"):
        raise ValueError(f"Invalid strategy: {strategy}. Must be 'head', 'tail', or 'middle'")
    if len(text) <= max_chars:
        return text
    room = max_chars - len(ellipsis)
    if room <= 0:
        return text[: max(max_chars, 0)]
    head = {"head": room, "tail": 0, "middle": room // 2}[strategy]
    return text[:head] + ellipsis + text[len(text) - (room - head) :]
