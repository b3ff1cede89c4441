"""Building the plugins that `graft new-device` writes."""

import shutil
import subprocess

from helpers import GRAFT


def build(folder):
    """Builds a plugin as its README says, with no warning, and gives its path."""
    configure = ["cmake", "-S", folder, "-B", folder / "build", "-DCMAKE_C_FLAGS=-Werror"]
    subprocess.check_output(configure)
    subprocess.check_output(["cmake", "--build", folder / "build"])
    (plugin,) = (folder / "build").glob("libgraft_*.so")
    return plugin


def new_plugin(folder, kind="generated", **replacements):
    """A scaffold, in which the file `NAME.c` is a copy of the one given for each NAME."""
    subprocess.check_output([GRAFT, "new-device", folder, "--kind", kind])
    for name, source in replacements.items():
        shutil.copy(source, folder / f"{name}.c")
    return build(folder)
