"""What the benchmark runs: its suites, and each case's model, settings and peers."""

from dataclasses import dataclass, field
from pathlib import Path

from accuracy import AsQuantised, Check, Exact, Rounded

STAMP = "made-from-recipes"
"""A file by which export.py marks its folder. Any other folder holds a user's own models."""

ONNX_PEERS = ("onnxruntime", "openvino")
PEERS = (*ONNX_PEERS, "eager", "compile")

ZOO = [
    "bert_base",
    "gpt2",
    "llama135m",
    "llama135m_decode",
    "minilm",
    "mobilenet_v2",
    "resnet50",
    "vit_b16",
]
SHAPES = [
    "minilm_batch8",
    "mobilenet_v2_batch8",
    "resnet50_batch8",
    "gpt2_16tokens",
    "gpt2_512tokens",
    "minilm_16tokens",
    "minilm_512tokens",
]
ON_ONE_THREAD = ["minilm", "mobilenet_v2", "resnet50"]
ARCHITECTURES = ["convnext_tiny", "densenet121", "efficientnet_b0", "lstm", "swin_t", "unet"]

SUITES = ("zoo", "added", "quantised", "bf16", "call", "own")


@dataclass(frozen=True)
class Case:
    suite: str
    model: str
    """The stem of its files, and the name of its recipe."""
    variant: str = ""
    peers: tuple[str, ...] = PEERS
    options: dict[str, str] = field(default_factory=dict)
    """For graft, but `threads` holds for every engine."""
    check: Check = field(default_factory=Exact)

    @property
    def name(self) -> str:
        return self.model + self.variant


def in_bf16(model: str, has_instructions: bool) -> Case:
    # Without the instructions, OpenVINO only emulates bf16, and beating that would say nothing.
    peer = "openvino_bf16" if has_instructions else "graft_fp32"
    # Untrained networks with batch norm amplify rounding: OpenVINO is 0.11 off on ResNet-50.
    bound = 0.2 if model in ("mobilenet_v2", "resnet50") else 0.05
    return Case("bf16", model, "_bf16", (peer,), {"precision": "mixed_bf16"}, Rounded(bound))


def standard_cases(has_bf16: bool) -> list[Case]:
    return [
        *(Case("zoo", model) for model in ZOO),
        *(Case("added", model) for model in SHAPES),
        *(Case("added", model, "_1thread", options={"threads": "1"}) for model in ON_ONE_THREAD),
        *(Case("added", model) for model in ARCHITECTURES),
        Case("quantised", "minilm_int8", peers=ONNX_PEERS, check=AsQuantised()),
        Case("quantised", "resnet50_qdq", peers=ONNX_PEERS, check=AsQuantised()),
        *(in_bf16(model, has_bf16) for model in ZOO),
        Case("call", "one_op", peers=("onnxruntime",)),
    ]


def cpu_has_bf16() -> bool:
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())


def find_cases(folder: Path) -> list[Case]:
    """Those whose files are in the folder."""
    found = sorted(m.stem for m in folder.glob("*.onnx") if m.with_suffix(".in.npz").exists())
    if (folder / STAMP).exists():
        return [case for case in standard_cases(cpu_has_bf16()) if case.model in found]
    return [Case("own", model, peers=ONNX_PEERS) for model in found]
