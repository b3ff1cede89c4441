"""`Strategy`: how the ranks of a job share a Trainer's work."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass

from graft import _native
from graft._errors import assign, error


@dataclass(frozen=True)
class Strategy:
    """docs/clusters.md explains the fields. Without `data`, all ranks are put to use."""

    data: int | None = None
    pipeline: int = 1
    tensor: int = 1
    sharding: int = 0
    micro_batches: int = 1
    schedule: str = "1f1b"
    _: KW_ONLY
    shard_group: int | None = None
    cuts: str | Sequence[str] = ()
    local_steps: int = 1
    sync_batch_norm: bool = True
    bucket_bytes: int | None = None
    reduce_in: str = "keep"

    def __post_init__(self) -> None:
        self._native().check()

    def _native(self) -> _native.Strategy:
        fields = {name: value for name, value in asdict(self).items() if value is not None}
        for name in ("data", "shard_group"):
            if fields.get(name) == 0:
                raise error(f"the strategy's {name} cannot be 0", "leave it out")
        if isinstance(self.cuts, str):
            fields["cuts"] = [self.cuts]
        strategy = _native.Strategy()
        assign(strategy, fields, "docs/clusters.md")
        return strategy
