"""Communication between the processes that train one model, each on a subset of the data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed

Item = TypeVar("Item")


@dataclass(frozen=True)
class ProcessGroup:
    """This process's rank within a distributed training run; by default the only process.

    Every process applies the same gathered gradients, so the models stay identical.
    """

    rank: int = 0
    world_size: int = 1

    @classmethod
    def from_environment(cls) -> "ProcessGroup":
        """Return torch.distributed's default group if it is initialised, else a group of one."""
        if distributed.is_available() and distributed.is_initialized():
            return cls(distributed.get_rank(), distributed.get_world_size())
        return cls()

    def all_gather(self, items: list[Item]) -> list[Item]:
        """Return the `items` of all processes, concatenated by rank. Every process must call it."""
        if self.world_size == 1:
            return items
        items_by_rank: list[Any] = [None] * self.world_size
        distributed.all_gather_object(items_by_rank, items)
        return [item for rank_items in items_by_rank for item in rank_items]


@contextmanager
def join_torchrun_group(use_gpus: bool) -> Iterator[ProcessGroup]:
    """Yield the group of torchrun's processes, or a group of one outside torchrun.

    With `use_gpus`, the local processes take the GPUs in turn. The backend is gloo in any case,
    because gradients are exchanged on the host and each process chooses its own device.
    """
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield ProcessGroup()
        return
    gpu_count = torch.cuda.device_count() if use_gpus else 0
    if gpu_count:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpu_count)
    distributed.init_process_group("gloo")
    try:
        yield ProcessGroup.from_environment()
    finally:
        distributed.destroy_process_group()
