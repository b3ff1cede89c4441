"""Fills in the table of docs/options.md, from what `graft options --json` prints."""

from helpers import ROOT
from op_page import filled, table

PAGE = ROOT / "docs/options.md"


def row(option):
    values = ", ".join(f"`{choice}`" for choice in option["choices"]) or option["type"]
    default = f"`{option['default']}`" if option["default"] else ""
    return f"`{option['name']}`", values, default, option["help"].replace("|", r"\|")


def rendered(options):
    def part(of_plugins):
        rows = [row(option) for option in options if ("." in option["name"]) == of_plugins]
        return table(("option", "values", "default", "meaning"), *rows)

    return filled(PAGE, {"engine": part(False), "plugins": part(True)})
