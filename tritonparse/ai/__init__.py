"""One small interface to language models. Nothing is sent until a client's `chat` is called."""

from tritonparse.ai.anthropic_api import AnthropicClient
from tritonparse.ai.client import AIError, LLMClient, Message, MockClient, Response, ToolCall
from tritonparse.ai.command_lines import ClaudeCodeClient, CodexClient
from tritonparse.ai.gemini_api import GeminiClient
from tritonparse.ai.openai_api import OpenAIClient
from tritonparse.ai.parsers import extract_code_block, extract_diff_patch, extract_json
from tritonparse.ai.providers import LLM_PROVIDERS, create_llm_client
from tritonparse.ai.utils import format_messages, truncate_context

__all__ = [
    "LLM_PROVIDERS",
    "AIError",
    "AnthropicClient",
    "ClaudeCodeClient",
    "CodexClient",
    "GeminiClient",
    "LLMClient",
    "Message",
    "MockClient",
    "OpenAIClient",
    "Response",
    "ToolCall",
    "create_llm_client",
    "extract_code_block",
    "extract_diff_patch",
    "extract_json",
    "format_messages",
    "truncate_context",
]
