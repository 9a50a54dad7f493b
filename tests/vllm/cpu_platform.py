"""What vLLM's wheel for GPUs needs to run on a CPU. Triton's interpreter runs its model runner's kernels."""

from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import PlatformEnum


class Platform(CpuPlatform):
    _enum = PlatformEnum.OOT
    simple_compile_backend = "inductor"

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def register_triton_kernel_overrides(cls):
        pass

    @classmethod
    def get_attn_backend_cls(cls, *args, **kwargs):
        return "cpu_worker.StockBackend"

    @classmethod
    def get_device_communicator_cls(cls):
        return "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"

    @classmethod
    def check_and_update_config(cls, config):
        """Unlike vLLM's own CPU platform, this compiles a model in pieces, as for a GPU."""
        config.parallel_config.worker_cls = "cpu_worker.Worker"
        config.compilation_config.custom_ops = ["none"]
