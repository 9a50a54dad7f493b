"""Sets this process up to run vLLM on a CPU, and on loopback alone."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

_scratch = Path(tempfile.mkdtemp(prefix="repro-vllm-"))
atexit.register(shutil.rmtree, _scratch, ignore_errors=True)

# vLLM takes a platform only from an entry point.
(_scratch / "cpu.dist-info").mkdir()
(_scratch / "cpu.dist-info/METADATA").write_text("Name: cpu\nVersion: 1\n")
(_scratch / "cpu.dist-info/entry_points.txt").write_text(
    "[vllm.platform_plugins]\ncpu = cpu_entry:platform\n"
)
(_scratch / "cpu_entry.py").write_text("def platform():\n    return 'cpu_platform.Platform'\n")
sys.path.append(str(_scratch))

os.environ.pop("REPRO_VLLM", None)
os.environ.update(
    CUDA_VISIBLE_DEVICES="",
    TRITON_INTERPRET="1",
    OMP_NUM_THREADS="1",  # its threads would not survive a fork
    GLOO_SOCKET_IFNAME="lo",
    TORCHINDUCTOR_COMPILE_THREADS="1",
    TORCHINDUCTOR_CACHE_DIR=str(_scratch / "inductor"),
    VLLM_CACHE_ROOT=str(_scratch / "cache"),
    VLLM_CONFIG_ROOT=str(_scratch / "config"),
    VLLM_CPU_OMP_THREADS_BIND="nobind",
    VLLM_ENABLE_V1_MULTIPROCESSING="0",
    VLLM_HOST_IP="127.0.0.1",
    VLLM_NO_USAGE_STATS="1",
    VLLM_WORKER_MULTIPROC_METHOD="fork",
)
