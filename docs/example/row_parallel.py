"""A row-parallel linear layer gives the bits of one device on 1, 2, 4 or 8 ranks. The stock way does not.

torchrun --nproc-per-node 4 row_parallel.py
"""

import os

import torch
import torch.distributed as dist

import repro.distributed
import repro.torch

SPLIT_K = 8  # any number of ranks that divides it gives the same bits


@torch.no_grad()
def count_differences(device: str) -> tuple[int, int]:
    """The outputs that differ from one device's: with repro, and with PyTorch's own layer and all-reduce."""
    torch.manual_seed(0)
    whole = torch.nn.Linear(4096, 512, bias=False).to(device)
    x = torch.randn(8, 4096).to(device)

    shard = repro.distributed.RowParallelLinear(whole, SPLIT_K)
    held = x[:, shard.features]
    with repro.torch.enabled(split_k=SPLIT_K):
        expected = whole(x)
    ours = shard(held) != expected

    partial = torch.nn.functional.linear(held, shard.weight)
    dist.all_reduce(partial)
    stock = partial != whole(x)
    return int(ours.sum()), int(stock.sum())


def main() -> None:
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    if on_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if on_gpus else "gloo")
    ours, stock = count_differences("cuda" if on_gpus else "cpu")
    if dist.get_rank() == 0:
        print(f"outputs that differ from one device's: {ours} with repro, {stock} with stock PyTorch")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
