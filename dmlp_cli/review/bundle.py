"""The front end and its data as one HTML document, which needs no build step and no network."""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any

WEB = files(__package__) / "web"


def page_with(data: dict[str, Any], is_served: bool) -> bytes:
    modules = {
        f"dmlp/{file.name[:-3]}": "data:text/javascript;base64," + base64.b64encode(file.read_bytes()).decode()
        for file in sorted(WEB.iterdir(), key=lambda file: file.name)
        if file.name.endswith(".js")
    }
    # With every < escaped, no name can close the element that holds the data.
    content = json.dumps(data | {"is_served": is_served}).replace("<", "\\u003c")
    # No name can hold the digest of the text that it is part of.
    nonce = hashlib.sha256(content.encode()).hexdigest()
    reach = "img-src 'self' data:; connect-src 'self'" if is_served else "img-src data:"
    parts = {"style": (WEB / "page.css").read_text("utf-8"), "modules": json.dumps({"imports": modules})}
    return (WEB / "page.html").read_text("utf-8").format(data=content, nonce=nonce, reach=reach, **parts).encode()
