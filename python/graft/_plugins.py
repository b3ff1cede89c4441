"""Plugins that are installed as packages of their own."""

import os
from functools import cache

_VARIABLE = "GRAFT_PACKAGED_PLUGINS"
"""The engine looks in these folders, and so do the programs that this process starts."""


@cache
def announce_packaged() -> None:
    """An entry point in the group `graft.plugins` names a package that holds libgraft_NAME.so."""
    from importlib import metadata, util  # These are slow to import, and most runs need neither.

    found = (util.find_spec(each.module) for each in metadata.entry_points(group="graft.plugins"))
    folders = [folder for spec in found if spec for folder in spec.submodule_search_locations or ()]
    if folders:
        os.environ[_VARIABLE] = os.pathsep.join(folders)
