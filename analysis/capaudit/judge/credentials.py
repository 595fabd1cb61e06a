"""API keys: select the key for a server, and redact secrets from all output."""

import base64
import ipaddress
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from capaudit.errors import InputError

# A shorter secret would match ordinary words of a reply, and could change its verdict.
MIN_SECRET_LENGTH = 8
KEY_VARIABLES = ("CAPAUDIT_API_KEY", "OPENAI_API_KEY")
# In JSON, at any depth: a field that is named like a secret, or a value that starts like one.
_SECRET_FIELD = re.compile(
    r"(?:api.?key|(?:secret|access).?key|secret|password|authorization|credentials?"
    r'|(?:"|access.?|auth.?|api.?|hf.?|session.?)token|"key)": |"(?:sk-|hf_|bearer )',
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Server:
    """An OpenAI-compatible server. `key_variable` names the environment variable with its key."""

    base_url: str = field(repr=False)
    key_variable: str | None = None

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.base_url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not (is_valid and self.base_url.isprintable()):
            raise InputError("--base-url must be an address like http://localhost:8000/v1.")

    @property
    def host(self) -> str:
        """The server's name in messages. The rest of its URL may contain a secret."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def is_openai(self) -> bool:
        parts = urlsplit(self.base_url)
        return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")

    def get_key(self) -> str:
        """Return this server's key, or "". By default, third parties never get OpenAI's key."""
        fallback = "OPENAI_API_KEY" if self.is_openai or self._is_local() else ""
        names = [self.key_variable] if self.key_variable else ["CAPAUDIT_API_KEY", fallback]
        values = (os.environ.get(name, "").strip() for name in names)
        key = next(filter(None, values), "")
        if self.key_variable and not key:
            # The value is not quoted, since users paste the key itself here.
            raise InputError("--key-variable must name an environment variable that is set.")
        if not (key.isascii() and key.isprintable()):
            raise InputError("The key in the environment holds a line break or is not ASCII.")
        return key

    def redact_reply(self, text: str) -> str:
        """Redact the secrets in a reply's `text`."""
        secrets = [secret for secret in self._list_secrets() if len(secret) >= MIN_SECRET_LENGTH]
        return _redact_secrets(text, secrets)

    def redact_error(self, text: str) -> str:
        """Redact the secrets in an error's `text`, which may quote a partly masked key."""
        masked_key = r"\bsk-[\w*.-]+|[\w-]{0,20}\*{3,}[\w-]*"
        return re.sub(masked_key, "[hidden]", _redact_secrets(text, self._list_secrets()))

    def _is_local(self) -> bool:
        host = str(urlsplit(self.base_url).hostname)
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def _list_secrets(self) -> list[str]:
        parts = urlsplit(self.base_url)
        login = [unquote(parts.username or ""), unquote(parts.password or "")]
        secrets = [self.get_key(), *login, *(value for _, value in parse_qsl(parts.query))]
        if any(login):
            secrets.append(base64.b64encode(":".join(login).encode()).decode())
        return [
            variant
            for secret in filter(None, secrets)
            for variant in (secret, quote(secret, safe=""), secret.replace("/", r"\/"))
        ]


def validate_no_secrets(settings: Mapping[str, object], key_variable: str | None) -> None:
    """Raise if `settings` contain a secret, since the log stores them."""
    text = json.dumps(settings)
    keys = (os.environ.get(name, "").strip() for name in (*KEY_VARIABLES, key_variable or ""))
    contains_key = any(key in text for key in keys if len(key) >= MIN_SECRET_LENGTH)
    if contains_key or _SECRET_FIELD.search(text):
        raise InputError(
            "--set appears to contain a key or password, and the log would store it. Put the"
            " key in CAPAUDIT_API_KEY, or see --key-variable."
        )


def _redact_secrets(text: str, secrets: list[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text
