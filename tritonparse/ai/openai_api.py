"""OpenAI's chat completions, which llama.cpp, vLLM, Ollama and most gateways serve too."""

import os
from collections.abc import Iterator
from typing import Any

from tritonparse.ai.backend import Piece, ServerBackend, cut_short
from tritonparse.ai.client import Message, Response

_CUT = ("length", "content_filter")


class OpenAIClient(ServerBackend):
    provider = "openai"
    sdk_name = "openai"
    key_variables = ("OPENAI_API_KEY",)

    def _connect(self, base_url: str | None) -> Any:
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        if base_url is None:  # a server of one's own may need neither
            self._need_key()
            self._need_model()
        return self._sdk.OpenAI(
            api_key=self._key or "none",
            base_url=base_url,
            timeout=self.timeout,
            max_retries=self.retry_count - 1,
        )

    def _ask(self, messages: list[Message], temperature: float, max_tokens: int | None) -> Response:
        limit = {} if max_tokens is None else {"max_completion_tokens": max_tokens}
        reply = self._create(messages, temperature, **limit)
        if not reply.choices:
            return Response("")
        choice = reply.choices[0]
        if choice.finish_reason in _CUT or choice.message.refusal:
            raise cut_short(choice.message.refusal or choice.finish_reason)
        return Response(choice.message.content or "", raw=reply.to_dict(mode="json", warnings=False))

    def _stream(self, messages: list[Message], temperature: float) -> Iterator[Piece]:
        with self._create(messages, temperature, stream=True) as chunks:
            for choice in (choice for chunk in chunks for choice in chunk.choices or ()):
                yield Piece(choice.delta.content or "", choice.finish_reason is not None)
                if choice.finish_reason in _CUT:
                    raise cut_short(choice.finish_reason)

    def _create(self, messages: list[Message], temperature: float, **options: Any) -> Any:
        options |= {"model": self._model(), "messages": [vars(message) for message in messages]}
        try:
            return self._client.chat.completions.create(temperature=temperature, **options)
        except self._sdk.BadRequestError as error:
            if "temperature" not in str(error):
                raise
            return self._client.chat.completions.create(**options)  # reasoning models take none

    def _model(self) -> str:
        if not self.model:
            served = self._client.models.list().data
            self.model = served[0].id if len(served) == 1 else None
        return self._need_model()
