"""facts.json, which `tinysql_observer/examination.py` writes."""

import json
from typing import Any

from core.runs.folder import RunFolder

Facts = dict[str, Any]


def read_facts(folder: RunFolder) -> Facts:
    try:
        return dict(json.loads(folder.facts.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
