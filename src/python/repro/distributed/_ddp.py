"""Our all-reduce for `DistributedDataParallel`."""

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from repro import ops
from repro.distributed._all_reduce import all_reduce
from repro.distributed._arguments import Group


def ddp_hook(group: Group, bucket: GradBucket) -> torch.futures.Future[torch.Tensor]:
    """For `model.register_comm_hook(group, ddp_hook)`, where a group of None is the default one.

    Each gradient is divided by the number of ranks and then added in the "ordered" way, so its bits do not
    depend on its bucket or on the transport.
    """
    gradients = bucket.buffer()
    ops.binary(gradients, dist.get_world_size(group), "divide", out=gradients)
    all_reduce(gradients, group=group)
    done: torch.futures.Future[torch.Tensor] = torch.futures.Future(
        devices=[gradients.device] if gradients.is_cuda else None
    )
    done.set_result(gradients)
    return done
