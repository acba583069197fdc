"""Reads the card through nvidia-smi. Queries are all that the kit ever gives it."""

import os
import shutil

from processes import Variables
from trial import Trial

CLOUD_FOLDER = "/usr/local/nvidia/bin"


def find(environment: Variables) -> str:
    libraries = [folder for folder in environment.get("LD_LIBRARY_PATH", "").split(":") if folder]
    beside_driver = [os.path.join(os.path.dirname(folder.rstrip("/")), "bin") for folder in libraries]
    # The one beside the libraries in use has their version.
    folders = ":".join([*beside_driver, environment.get("PATH", os.defpath), CLOUD_FOLDER])
    if path := shutil.which("nvidia-smi", path=folders):
        return path
    raise FileNotFoundError(f"nvidia-smi is in none of {folders}")


def query(trial: Trial, fields: str, share: Variables | None = None) -> list[str]:
    card = trial.report.card.get("uuid", "0")
    command = [find(trial.environment), f"--id={card}", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    return trial.output(command, share).strip().split(", ")


def used_mib(trial: Trial) -> int:
    """What the card has really given up, as no limiter is in the way."""
    return int(query(trial, "memory.used")[0])
