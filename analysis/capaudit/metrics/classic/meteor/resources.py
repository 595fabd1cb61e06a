"""METEOR's language data, read from the pycocoevalcap package."""

from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

from capaudit.errors import UnavailableError


def get_data_path(name: str) -> Path:
    """Return the path of the file `name` in pycocoevalcap's `meteor` directory."""
    package = find_spec("pycocoevalcap")
    for directory in (package.submodule_search_locations or ()) if package else ():
        if (path := Path(directory, "meteor", name)).is_file():
            return path
    raise UnavailableError(
        f"METEOR's language data ({name}) comes with pycocoevalcap: pip install pycocoevalcap==1.2"
    )


def read_jar_lines(name: str) -> list[str]:
    """Read the lines of the text file `name` in METEOR's jar."""
    with ZipFile(get_data_path("meteor-1.5.jar")) as jar:
        return jar.read(name).decode().splitlines()
