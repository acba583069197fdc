"""The card and its driver, as the kit, kerf-node and a tenant see them."""

import json
import platform

import smi
from trial import LIMIT_MIB, Trial

STATE = "compute_cap,compute_mode,persistence_mode,mig.mode.current,power.limit,clocks.max.sm,memory.used"


def identify(trial: Trial) -> None:
    trial.figures |= {"kernel": platform.release(), "python": platform.python_version()}
    worker = trial.worker()
    trial.report.card = worker.call("probes.identity:card")
    trial.report.driver = worker.call("probes.identity:driver")


def state(trial: Trial) -> None:
    """Keeps the settings that bear on the figures."""
    trial.figures |= dict(zip(STATE.split(","), smi.query(trial, STATE), strict=True))


def discovery(trial: Trial) -> None:
    found = json.loads(trial.output([str(trial.kit / "kerf-discover")]))
    trial.figures["found"] = found
    uuid, *told, total, reserved = smi.query(trial, "uuid,name,driver_version,compute_cap,memory.total,memory.reserved")
    gpu = next((gpu for gpu in found["gpus"] or [] if gpu["UUID"] == uuid), None)
    trial.check(gpu is not None, f"discovery didn't find {uuid}")
    if gpu:
        ours = [gpu["Product"], found["driver"], "{Major}.{Minor}".format(**gpu["ComputeCapability"])]
        trial.check(ours == told, f"discovery says {ours}, and nvidia-smi {told}")
        usable = int(total) - (int(reserved) if reserved.isdigit() else 0)
        trial.check(
            abs(gpu["MemoryMi"] - usable) <= 2, f"discovery says {gpu['MemoryMi']}Mi, and nvidia-smi {usable}Mi"
        )


def smi_in_share(trial: Trial) -> None:
    shown = trial.figures["total_used_free"] = smi.query(trial, "memory.total,memory.used,memory.free", trial.share())
    trial.check(shown == [str(LIMIT_MIB), "0", str(LIMIT_MIB)], f"an empty share's total, used and free are {shown}")


def pytorch(trial: Trial) -> None:
    """Also brings PyTorch's files into the page cache, so that no later case pays for that."""
    trial.figures |= trial.worker().call("workloads.device:start")
