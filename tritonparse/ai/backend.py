"""What all real back ends do alike: retrying, refusing half a reply, and hiding keys."""

import contextlib
import dataclasses
import importlib
import json
import time
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from tritonparse.ai.client import AIError, LLMClient, Message, Response
from tritonparse.ai.keys import find_key, without_keys
from tritonparse.ai.utils import truncate_context
from tritonparse.terminal import one_line

MODEL_VARIABLE = "TRITONPARSE_AI_MODEL"
FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30.0
_MESSAGE_CHARS = 600


class PassingError(AIError):
    """A fault that another attempt may not meet, and that no SDK has retried yet."""


class Piece(NamedTuple):
    """Part of a streamed reply."""

    text: str = ""
    is_last: bool = False


class Backend(LLMClient):
    """`timeout` is in seconds, for each attempt. `retry_count` is the number of attempts."""

    provider: str

    def __init__(self, model: str | None, timeout: float, retry_count: int, key: str | None = None) -> None:
        self.model = model
        self.timeout = timeout
        self.retry_count = max(retry_count, 1)
        self._key = key

    def chat(
        self, messages: list[Message], temperature: float = 0.0, max_tokens: int | None = None
    ) -> Response:
        messages = self._outgoing(messages)
        with self._failures_explained():
            for attempt in range(self.retry_count - 1):
                with contextlib.suppress(PassingError):
                    return self._attempt(messages, temperature, max_tokens)
                time.sleep(min(FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS))
            return self._attempt(messages, temperature, max_tokens)

    def chat_stream(self, messages: list[Message], temperature: float = 0.0) -> Iterator[str]:
        with self._failures_explained():
            deadline = None
            has_text = ended = False
            for piece in self._stream(self._outgoing(messages), temperature):
                deadline = deadline or time.monotonic() + self.timeout
                if time.monotonic() > deadline:
                    raise self._too_late()
                has_text, ended = has_text or bool(piece.text.strip()), ended or piece.is_last
                if piece.text:
                    yield self._clean(piece.text)
            if not ended:
                raise AIError("the reply broke off")
            if not has_text:
                raise AIError("the reply is empty")

    @abstractmethod
    def _ask(self, messages: list[Message], temperature: float, max_tokens: int | None) -> Response: ...

    def _stream(self, messages: list[Message], temperature: float) -> Iterator[Piece]:
        yield Piece(self._attempt(messages, temperature, None).content, is_last=True)

    def _attempt(self, messages: list[Message], temperature: float, max_tokens: int | None) -> Response:
        response = self._ask(messages, temperature, max_tokens)
        if not response.content.strip():
            raise PassingError("the reply is empty")
        raw = json.loads(json.dumps(response.raw), object_hook=self._clean_values)
        return dataclasses.replace(response, content=self._clean(response.content), raw=raw)

    def _outgoing(self, messages: list[Message]) -> list[Message]:
        """A prompt may quote a build's log, and a log its environment."""
        return [Message(message.role, self._clean(message.content)) for message in messages]

    def _clean(self, text: str) -> str:
        return without_keys(text, self._key)

    def _clean_values(self, data: dict[str, Any]) -> dict[str, Any]:
        return {name: self._clean(value) if isinstance(value, str) else value for name, value in data.items()}

    @contextlib.contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # an SDK raises nearly anything at a reply that is not of its kind
            text = one_line(" ".join(self._clean(self._explain(error)).split()))
            # Without its cause, in which a server may have repeated the key.
            raise AIError(f"{self.provider}: {truncate_context(text, _MESSAGE_CHARS, 'middle')}") from None

    def _explain(self, error: Exception) -> str:
        if isinstance(error, AIError):
            return str(error)
        # By name, as each SDK has its own family of errors, on one of two HTTP libraries.
        kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if "Timeout" in kinds:
            return str(self._too_late())
        if "Connection" in kinds or "TransportError" in kinds:
            return f"the connection failed: {error.__cause__ or error}"
        if not isinstance(status, int):
            return f"the reply was not understood ({type(error).__name__}: {error})"
        cause = {401: "the key was refused", 403: "access was refused", 429: "rate limit or quota reached"}
        return (
            f"{cause.get(status, 'the request failed')} (HTTP {status}): {getattr(error, 'message', error)}"
        )

    def _too_late(self) -> PassingError:
        return PassingError(f"no whole reply within {self.timeout:g} s")


class ServerBackend(Backend):
    """A provider's HTTP interface, through its own SDK. That retries rate limits and faults of the server."""

    sdk_name: str
    key_variables: tuple[str, ...]

    def __init__(
        self,
        model: str | None = None,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 600,
        retry_count: int = 3,
    ) -> None:
        super().__init__(model, timeout, retry_count, api_key or find_key(*self.key_variables))
        with self._failures_explained():
            try:
                self._sdk = importlib.import_module(self.sdk_name)
            except ImportError:
                raise AIError(f"its SDK is missing; the extra [{self.provider}] installs it") from None
            self._client = self._connect(base_url)

    @abstractmethod
    def _connect(self, base_url: str | None) -> Any:
        """The SDK's client. This sends nothing."""

    def _need_key(self) -> str:
        """Given none, an SDK would go looking for other credentials."""
        if not self._key:
            raise AIError(f"set {self.key_variables[0]}")
        return self._key

    def _need_model(self) -> str:
        if not self.model:
            raise AIError(f"name a model, with --ai-model or {MODEL_VARIABLE}")
        return self.model


def cut_short(reason: object) -> AIError:
    return AIError(f"the model stopped before the end of its reply ({reason})")


def split_system(messages: list[Message]) -> tuple[str, list[Message]]:
    """The instructions as one text, and the turns of the conversation."""
    system = "\n\n".join(message.content for message in messages if message.role == "system")
    return system, [message for message in messages if message.role != "system"]
