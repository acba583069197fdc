"""Has the C compiler hold probes/signatures.py to the headers in the folder KERF_TEST_HEADERS."""

import ctypes
import os
import re
import subprocess
import unittest
from collections.abc import Iterator
from typing import Any

from probes import signatures

# The first also declares the older variants, under their own names.
INCLUDES = "#include <stddef.h>\n#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n#include <nvml.h>\n"


def compiler(source: str, option: str) -> subprocess.CompletedProcess[str]:
    command = ["cc", option, "-I", os.environ["KERF_TEST_HEADERS"], "-x", "c", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=False)


def parameter_facts(declarations: str, name: str, kinds: tuple[Any, ...]) -> Iterator[str]:
    if not (found := re.search(rf"\b{name}\s*\(([^)]*)\)\s*;", declarations)):
        yield f"0 /* {name} is not declared */"
        return
    parameters = [] if found[1].strip() == "void" else found[1].split(",")
    yield f"{len(parameters)} == {len(kinds)} /* {name} */"
    for parameter, kind in zip(parameters, kinds, strict=False):
        c_type = " ".join(re.sub(r"\w+\s*$", "", parameter).split())
        is_pointer = f"(__builtin_classify_type(({c_type})0) == __builtin_classify_type((void *)0))"
        yield f"sizeof({c_type}) == {ctypes.sizeof(kind)} && {is_pointer} == {int(kind is signatures.P)} /* {name} */"


def facts(declarations: str) -> Iterator[str]:
    for name, kinds in (signatures.CUDA | signatures.NVML).items():
        yield from parameter_facts(declarations, name, kinds)
    for name, value in vars(signatures).items():
        if re.match("(CU|CUDA|NVML)_", name):
            yield f"{name} == {value}"
        elif hasattr(value, "c_name"):
            yield f"sizeof({value.c_name}) == {ctypes.sizeof(value)}"
            for field, _ in value._fields_:
                yield f"offsetof({value.c_name}, {field}) == {getattr(value, field).offset}"
    yield f"sizeof(CUdevResource) <= {signatures.RESOURCE_BYTES}"


class Headers(unittest.TestCase):
    def test_calls_constants_and_structures(self) -> None:
        declarations = compiler(INCLUDES, "-E")
        self.assertEqual(declarations.returncode, 0, declarations.stderr)
        source = INCLUDES + "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts(declarations.stdout))
        checked = compiler(source, "-fsyntax-only")
        self.assertEqual(checked.returncode, 0, checked.stderr)
