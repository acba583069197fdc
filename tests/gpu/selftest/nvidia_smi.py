"""Stands in for nvidia-smi on the simulated driver, which the real one refuses. It knows only queries."""

import argparse
import ctypes
from ctypes import byref


def fields(card: str) -> dict[str, object]:
    nvml, handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    texts = uuid, name, version = [ctypes.create_string_buffer(96) for _ in range(3)]
    major, minor = ctypes.c_int(), ctypes.c_int()
    # nvmlMemory_v2_t starts with its version and size.
    memory = (ctypes.c_uint64 * 5)(2 << 24 | 40)
    if any(
        (
            nvml.nvmlInit_v2(),
            nvml.nvmlDeviceGetHandleByUUID(card.encode(), byref(handle)),
            nvml.nvmlDeviceGetUUID(handle, uuid, len(uuid)),
            nvml.nvmlDeviceGetName(handle, name, len(name)),
            nvml.nvmlSystemGetDriverVersion(version, len(version)),
            nvml.nvmlDeviceGetCudaComputeCapability(handle, byref(major), byref(minor)),
            nvml.nvmlDeviceGetMemoryInfo_v2(handle, memory),
        )
    ):
        raise SystemExit("an NVML call failed")
    sizes = ("memory.total", "memory.reserved", "memory.free", "memory.used")
    return {
        **{field: text.value.decode() for field, text in zip(("uuid", "name", "driver_version"), texts, strict=True)},
        **{field: size >> 20 for field, size in zip(sizes, memory[1:], strict=True)},
        "compute_cap": f"{major.value}.{minor.value}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--id", required=True)
    parser.add_argument("--query-gpu", required=True)
    parser.add_argument("--format", choices=["csv,noheader,nounits"], required=True)
    options = parser.parse_args()
    known = fields(options.id)
    print(", ".join(str(known.get(field, "[N/A]")) for field in options.query_gpu.split(",")))
