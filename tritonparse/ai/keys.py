"""Keeping keys out of prompts, replies and messages, and away from code that a model wrote."""

import os
import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SHORTEST = 8  # local servers take "none" or "EMPTY" for a key, and such words must stay readable


def without_keys(text: str, *others: str | None) -> str:
    """`text` without `others`, and without the value of any variable that is named like a secret."""
    values = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    secrets = {secret.strip() for secret in (*values, *others) if secret}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "[key]")
    return text


def environment_without_keys() -> Mapping[str, str]:
    return {name: value for name, value in os.environ.items() if not _SECRET_NAME.search(name)}


def find_key(*variables: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)
