"""A process on the GPU. It runs the functions that the runner names, and answers each with a line of JSON."""

import faulthandler
import importlib
import json
import os
import sys
import traceback
from typing import Any

from probes.driver import Unsupported


def answer(name: str, arguments: list[Any]) -> dict[str, Any]:
    module, function = name.split(":")
    try:
        return {"result": getattr(importlib.import_module(module), function)(*arguments)}
    except Unsupported as error:
        return {"unsupported": str(error)}
    except Exception:
        return {"error": traceback.format_exc()[-2000:]}


def serve() -> None:
    faulthandler.enable()
    # Libraries print too, so the answers get a descriptor of their own.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for line in sys.stdin:
            print(json.dumps(answer(*json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    serve()
