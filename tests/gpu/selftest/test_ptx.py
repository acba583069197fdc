"""Assembles the kernels with the ptxas that KERF_TEST_PTXAS names."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from probes import ptx


class Kernels(unittest.TestCase):
    def assemble(self, text: str, *options: str) -> tuple[int, str]:
        """Returns the size of the code, and what ptxas says of it."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "k.ptx").write_text(text)
            command = [os.environ["KERF_TEST_PTXAS"], "-v", "--warning-as-error", *options, "k.ptx", "-o", "k.cubin"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            self.assertEqual(done.returncode, 0, done.stderr)
            return Path(folder, "k.cubin").stat().st_size, done.stderr

    def test_spin_on_each_generation(self) -> None:
        for architecture in ("sm_75", "sm_80", "sm_89", "sm_90", "sm_100", "sm_120"):
            self.assertIn("'spin'", self.assemble(ptx.SPIN, "-arch", architecture)[1])

    def test_heavy_keeps_its_code_data_and_stack(self) -> None:
        size, said = self.assemble(ptx.heavy(), "-O0", "-arch", "sm_90")
        self.assertGreater(size, 2 << 20)
        self.assertIn(f"{ptx.DATA_BYTES} bytes gmem", said)
        self.assertIn(f"{ptx.STACK_BYTES} bytes stack frame", said)
