import json

import pytest


@pytest.fixture
def write_file(tmp_path):
    """Write text, bytes, or anything else as JSON, and return the path."""

    def write_content(content, name=None):
        is_json = not isinstance(content, str | bytes)
        path = tmp_path / (name or ("table.json" if is_json else "table.csv"))
        content = json.dumps(content) if is_json else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content
