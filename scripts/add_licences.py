"""Adds to a repaired wheel the licences of the libraries that it carries, from Debian's copies."""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

COMPILED_IN = ["libcli11-dev", "libprotozero-dev", "nlohmann-json3-dev"]
COMMON = Path("/usr/share/common-licenses")


def add_licences(info: Path) -> None:
    listed = json.loads((info / "sboms/auditwheel.cdx.json").read_text())["components"]
    packages = [each["name"] for each in listed if each["purl"].startswith("pkg:deb/")]
    folder = info / "licenses/bundled"
    folder.mkdir()
    for package in packages + COMPILED_IN:
        text = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / package).write_text(text)
        for licence in COMMON.iterdir():
            if str(licence) in text:
                shutil.copy(licence, folder)
    for file in metadata.files("nanobind") or []:
        if file.name == "LICENSE":
            (folder / "nanobind").write_text(file.read_text())


def main(wheel: Path) -> None:
    tool = [sys.executable, "-m", "wheel"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_call([*tool, "unpack", str(wheel), "--dest", folder])
        (info,) = Path(folder).glob("*/*.dist-info")
        add_licences(info)
        subprocess.check_call([*tool, "pack", str(info.parent), "--dest-dir", str(wheel.parent)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
