"""Takes up to 1536 MiB through cuda-bindings, and holds it until its input ends."""

import sys

from cuda.bindings import driver

MIB = 1 << 20


def main() -> None:
    (result,) = driver.cuInit(0)
    if result != driver.CUresult.CUDA_SUCCESS:
        print(result.name)
        return
    _, device = driver.cuDeviceGet(0)
    _, context = driver.cuDevicePrimaryCtxRetain(device)
    driver.cuCtxSetCurrent(context)
    got = 0
    while got < 1536 and (result := driver.cuMemAlloc(256 * MIB)[0]) == driver.CUresult.CUDA_SUCCESS:
        got += 256
    _, _, total = driver.cuMemGetInfo()
    print(f"got={got} total={total // MIB} {result.name}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
