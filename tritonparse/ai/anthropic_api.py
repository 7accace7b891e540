"""Anthropic's Messages API."""

from collections.abc import Iterator
from typing import Any

from tritonparse.ai.backend import Piece, ServerBackend, cut_short, split_system
from tritonparse.ai.client import Message, Response
from tritonparse.ai.keys import find_key

_WHOLE = ("end_turn", "stop_sequence")
_MAX_TOKENS = 16_000  # the API has no default


class AnthropicClient(ServerBackend):
    """`temperature` is not sent: current models refuse it."""

    provider = "anthropic"
    sdk_name = "anthropic"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

    def _connect(self, base_url: str | None) -> Any:
        key = self._need_key()
        self._need_model()
        is_token = key == find_key("ANTHROPIC_AUTH_TOKEN") != find_key("ANTHROPIC_API_KEY")
        credential = {"auth_token" if is_token else "api_key": key}
        return self._sdk.Anthropic(
            base_url=base_url, timeout=self.timeout, max_retries=self.retry_count - 1, **credential
        )

    def _ask(self, messages: list[Message], temperature: float, max_tokens: int | None) -> Response:
        reply = self._create(messages, max_tokens)
        if reply.stop_reason not in _WHOLE:
            raise cut_short(reply.stop_reason)
        text = "".join(block.text for block in reply.content if block.type == "text")
        return Response(text, raw=reply.to_dict(mode="json", warnings=False))

    def _stream(self, messages: list[Message], temperature: float) -> Iterator[Piece]:
        with self._create(messages, None, stream=True) as events:
            for event in events:
                if event.type == "content_block_delta" and event.delta.type == "text_delta":
                    yield Piece(event.delta.text)
                elif event.type == "message_delta" and event.delta.stop_reason:
                    if event.delta.stop_reason not in _WHOLE:
                        raise cut_short(event.delta.stop_reason)
                    yield Piece(is_last=True)

    def _create(self, messages: list[Message], max_tokens: int | None, **options: Any) -> Any:
        system, turns = split_system(messages)
        return self._client.messages.create(
            model=self.model,
            max_tokens=max_tokens or _MAX_TOKENS,
            messages=[vars(turn) for turn in turns],
            **options | ({"system": system} if system else {}),
        )
