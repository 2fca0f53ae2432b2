"""Calls a server's HTTP API."""

import json
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

# How long an answer may take, on top of the wait that a request asks for.
ANSWER_SECONDS = 60


class GraymqError(Exception):
    """The server did not start, refused a control, or gave up a wait. The text names the cause."""


def path(*segments: str) -> str:
    return "".join("/" + urllib.parse.quote(segment, safe="") for segment in segments)


def call(http_url: str, method: str, target: str, **fields: object) -> dict[str, Any]:
    """Sends the fields that are not `None` as the body, and returns the answer."""
    body: dict[str, Any] = {name: value for name, value in fields.items() if value is not None}
    data = json.dumps(body).encode() if body else None
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{http_url}/api/v1{target}", data, headers, method=method)
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(request, timeout=ANSWER_SECONDS + body.get("timeout_seconds", 0)) as response:
            answer: dict[str, Any] = json.load(response)
            return answer
    except urllib.error.HTTPError as refusal:
        with refusal:
            raise GraymqError(json.load(refusal)["error"]) from None
