"""Small JSON files in the user's own folders, for what must stay on this machine.

charrnn works without them, so one that cannot be read counts as missing.
"""

import json
from pathlib import Path
from typing import Any

from charrnn.system.errors import ResourceError
from charrnn.system.limits import IN_BROWSER
from charrnn.system.outputs import claim


def read(name: str) -> Any:
    """Returns None if there is no such file."""
    try:
        return json.loads(_path(name).read_bytes())
    except (OSError, ValueError):
        return None


def write(name: str, data: object) -> bool:
    """Returns whether it worked. No other user can open the folder."""
    try:
        path = _path(name)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with claim(str(path), force=True) as output:
            output.write(json.dumps(data).encode())
    except (OSError, ResourceError):
        return False
    return True


def _path(name: str) -> Path:
    if IN_BROWSER:
        raise OSError("a browser has no folder that lasts")
    import platformdirs

    return platformdirs.user_state_path("charrnn", appauthor=False) / "records" / f"{name}.json"
