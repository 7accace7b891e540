"""Google's Gemini API."""

import math
from collections.abc import Iterator
from typing import Any

from tritonparse.ai import backend
from tritonparse.ai.backend import Piece, ServerBackend, cut_short, split_system
from tritonparse.ai.client import Message, Response


class GeminiClient(ServerBackend):
    provider = "gemini"
    sdk_name = "google.genai"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")

    def _connect(self, base_url: str | None) -> Any:
        key, pause = self._need_key(), backend.FIRST_PAUSE_SECONDS
        self._need_model()
        retries = {"attempts": self.retry_count, "initial_delay": pause, "jitter": pause}
        options = {"base_url": base_url, "timeout": math.ceil(self.timeout * 1000), "retry_options": retries}
        return self._sdk.Client(vertexai=False, api_key=key, http_options=options)

    def _ask(self, messages: list[Message], temperature: float, max_tokens: int | None) -> Response:
        reply = self._client.models.generate_content(**self._request(messages, temperature, max_tokens))
        piece = _read(reply)
        _check_end(reply)
        raw = reply.model_dump(mode="json", exclude_none=True, exclude={"sdk_http_response"})
        return Response(piece.text, raw=raw)

    def _stream(self, messages: list[Message], temperature: float) -> Iterator[Piece]:
        for reply in self._client.models.generate_content_stream(
            **self._request(messages, temperature, None)
        ):
            yield _read(reply)
            _check_end(reply)

    def _request(self, messages: list[Message], temperature: float, max_tokens: int | None) -> dict[str, Any]:
        system, turns = split_system(messages)
        contents = [
            {"role": "model" if turn.role == "assistant" else "user", "parts": [{"text": turn.content}]}
            for turn in turns
        ]
        config = {
            "system_instruction": system or None,
            "temperature": temperature,
            "max_output_tokens": max_tokens,
            "automatic_function_calling": {"disable": True},
        }
        return {"model": self.model, "contents": contents, "config": config}


def _read(reply: Any) -> Piece:
    if not reply.candidates:
        return Piece()
    candidate = reply.candidates[0]
    parts = (candidate.content and candidate.content.parts) or ()
    text = "".join(part.text for part in parts if part.text and not part.thought)
    return Piece(text, candidate.finish_reason is not None)


def _check_end(reply: Any) -> None:
    blocked = reply.prompt_feedback and reply.prompt_feedback.block_reason
    reason = blocked or (reply.candidates and reply.candidates[0].finish_reason)
    if reason and reason.value != "STOP":
        raise cut_short(reason.value)
