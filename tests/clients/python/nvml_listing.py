"""Prints the first GPU's memory and processes, as nvidia-ml-py reports them."""

import pynvml

MIB = 1 << 20


def main() -> None:
    pynvml.nvmlInit()
    device = pynvml.nvmlDeviceGetHandleByIndex(0)
    memory = pynvml.nvmlDeviceGetMemoryInfo(device, pynvml.nvmlMemory_v2)
    pids = sorted(process.pid for process in pynvml.nvmlDeviceGetComputeRunningProcesses(device))
    print(f"total={(memory.total - memory.reserved) // MIB} used={memory.used // MIB} pids={pids}")
    pynvml.nvmlShutdown()


if __name__ == "__main__":
    main()
