"""Lists the names that users may rely on. As a script, it writes the stored listing."""

import ast
import importlib
import inspect
import json
import pkgutil
import re
import subprocess

import graft
from graft._eager.jit import Jitted
from graft._generator import Stream
from helpers import GRAFT, ROOT

LISTING = ROOT / "tests/data/surface.txt"


def parameters_of(function):
    """Without the private ones, whose names start with an underscore."""
    if inspect.isclass(function) and "__init__" in vars(function):
        function = function.__init__  # Rather than a `__new__` that takes anything.
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    plain = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else ...
        )
        for each in signature.parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    return str(inspect.Signature(plain)).replace("Ellipsis", "...")


def members(prefix, holder, names):
    for name in names:
        member = getattr(holder, name)
        if inspect.ismodule(member):
            continue
        yield f"python {prefix}.{name}{parameters_of(member) if callable(member) else ''}"
        if inspect.isclass(member) and not issubclass(member, BaseException):
            own = {
                key
                for base in member.__mro__
                if base.__module__.startswith("graft")
                for key in vars(base)
                if not key.startswith("_")
            }
            yield from members(f"{prefix}.{name}", member, own)


def torch_backend_names():
    """From its source, since importing it needs PyTorch."""
    for node in ast.parse((ROOT / "python/graft/torch_backend.py").read_text()).body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None
            node.args.defaults = [ast.Constant(...)] * len(node.args.defaults)
            yield f"python graft.torch_backend.{node.name}({ast.unparse(node.args)})"


def python_names():
    yield from torch_backend_names()
    yield from members("graft", graft, set(graft.__all__) - {"__version__"})
    # Users are handed these, and never make one.
    for prefix, kind in (("jit()", Jitted), ("Generator.stream()", Stream)):
        yield from members(f"graft.{prefix}", kind, [n for n in vars(kind) if n[0] != "_"])
    for each in pkgutil.iter_modules(graft.__path__):
        if each.name.startswith("_") or each.name == "torch_backend":
            continue
        module = importlib.import_module(f"graft.{each.name}")
        own = [
            name
            for name, member in vars(module).items()
            if not name.startswith("_") and getattr(member, "__module__", "") == module.__name__
        ]
        yield from members(module.__name__, module, getattr(module, "__all__", own))


def output_of(*command):
    return subprocess.check_output(command, text=True)


def commands():
    for command in re.findall(r"^  (\w[\w-]*)  ", output_of(GRAFT, "--help"), re.MULTILINE):
        yield f"command {command}"
        for flags in re.findall(
            r"^  (-[-\w,]+)", output_of(GRAFT, command, "--help"), re.MULTILINE
        ):
            yield from (f"command {command} {flag}" for flag in flags.split(","))


def options():
    for option in json.loads(output_of(GRAFT, "options", "--json")):
        # Whether this plugin is built depends on the system.
        if not option["name"].startswith("opencl."):
            yield f"option {option['name']}"
            yield from (f"option {option['name']}={choice}" for choice in option["choices"])


def cpp_names():
    symbols = output_of(
        "nm", "--dynamic", "--demangle", "--defined-only", ROOT / "build/lib/libgraft.so"
    )
    return (f"c++ {name}" for name in re.findall(r" T (graft::[^([]*)", symbols))


def surface():
    return sorted({*python_names(), *commands(), *options(), *cpp_names()})


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in surface()))
