"""A stored message."""

import base64
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Message:
    """A message that the broker has stored. The property `GRAY_LANE` is its mark."""

    id: str
    body: bytes
    tag: str | None
    keys: list[str]
    properties: dict[str, str]
    reconsume_times: int


def read_message(json: dict[str, Any]) -> Message:
    text = json.get("body")
    body = base64.b64decode(json["body_base64"]) if text is None else text.encode()
    return Message(json["id"], body, json["tag"], json["keys"], json["properties"], json["reconsume_times"])
