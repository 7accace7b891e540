"""Choosing a back end."""

import os

from tritonparse.ai.client import AIError, LLMClient

LLM_PROVIDERS = ("claude", "codex", "openai", "anthropic", "gemini")
PROVIDER_VARIABLE = "TRITONPARSE_AI_PROVIDER"
MODEL_VARIABLE = "TRITONPARSE_AI_MODEL"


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
    """A client of `provider`, or of the one that TRITONPARSE_AI_PROVIDER names, or else of "claude"."""
    provider = provider or os.environ.get(PROVIDER_VARIABLE) or "claude"
    if provider not in LLM_PROVIDERS:
        raise UnknownProviderError(
            f"unknown AI provider {provider!r}; choose from {', '.join(LLM_PROVIDERS)}"
        )
    raise AIError(f"the {provider} back end is not available in this build")
