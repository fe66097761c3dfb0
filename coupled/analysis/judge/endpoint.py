"""Where a judge is served, and the key for it. Nothing else in the package sees the key."""

import os
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

import openai

from coupled.records.errors import UserError

OPENAI_URL = "https://api.openai.com/v1"
SECRET_LENGTH = 8  # anything shorter is a placeholder such as "none", and may well occur in a reply


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)  # may hold a password
    key: str = field(default="", repr=False)

    @classmethod
    def find(cls, base_url: str | None) -> "Endpoint":
        url = (base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).strip()
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise UserError("The judge's base URL must look like http://127.0.0.1:8000/v1.")
        return cls(url, os.environ.get("OPENAI_API_KEY", "").strip())

    @property
    def address(self) -> str:
        """The URL without the parts that may be secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"

    def client(self, timeout: float) -> openai.OpenAI:
        if not self.key and self.address == OPENAI_URL:
            raise UserError(
                "The judge needs a key: set OPENAI_API_KEY. Or judge without one, with "
                "--local HUB_NAME_OR_FOLDER, or with --base-url and --judge for a server of your own."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise UserError("OPENAI_API_KEY holds a character that no key has. Copy the key again.")
        parts = urlsplit(self.url)
        return openai.OpenAI(
            base_url=parts._replace(query="").geturl(),
            default_query=dict(parse_qsl(parts.query)),
            api_key=self.key or "none",  # the client wants one, even for a server that does not
            max_retries=0,
            timeout=openai.Timeout(timeout, connect=min(timeout, 10.0)),
        )

    def scrub(self, text: str) -> str:
        """A server's text made fit to store and show: it may repeat what it was sent."""
        parts = urlsplit(self.url)
        for secret in (self.key, parts.password or "", *(value for _, value in parse_qsl(parts.query))):
            if len(secret) >= SECRET_LENGTH:
                text = text.replace(secret, "[secret]")
        return text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
