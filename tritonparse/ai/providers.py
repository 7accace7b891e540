"""Choosing a back end."""

import os

from tritonparse.ai.anthropic_api import AnthropicClient
from tritonparse.ai.backend import MODEL_VARIABLE
from tritonparse.ai.client import AIError, LLMClient
from tritonparse.ai.command_lines import ClaudeCodeClient, CodexClient
from tritonparse.ai.gemini_api import GeminiClient
from tritonparse.ai.openai_api import OpenAIClient

LLM_PROVIDERS = ("claude", "codex", "openai", "anthropic", "gemini")
PROVIDER_VARIABLE = "TRITONPARSE_AI_PROVIDER"


class UnknownProviderError(AIError, ValueError):
    """The name is not one of `LLM_PROVIDERS`."""


def create_llm_client(
    provider: str | None = None,
    *,
    model: str | None = None,
    timeout: float = 600,
    retry_count: int = 3,
    cwd: str | None = None,
    allowed_tools: list[str] | None = None,
) -> LLMClient:
    """A client of `provider`, or of the one that TRITONPARSE_AI_PROVIDER names, or else of "claude".

    `cwd` applies to the two command lines, and `allowed_tools` to "claude". The others have no tools.
    """
    provider = provider or os.environ.get(PROVIDER_VARIABLE) or "claude"
    model = model or os.environ.get(MODEL_VARIABLE) or None
    match provider:
        case "claude":
            return ClaudeCodeClient(allowed_tools, retry_count, timeout, model, cwd)
        case "codex":
            return CodexClient(retry_count, timeout, model, cwd)
        case "openai":
            return OpenAIClient(model, timeout=timeout, retry_count=retry_count)
        case "anthropic":
            return AnthropicClient(model, timeout=timeout, retry_count=retry_count)
        case "gemini":
            return GeminiClient(model, timeout=timeout, retry_count=retry_count)
    raise UnknownProviderError(f"unknown AI provider {provider!r}; choose from {', '.join(LLM_PROVIDERS)}")
