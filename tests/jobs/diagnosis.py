"""What the tests of `weft doctor`, `weft inspect` and `weft exec --explain` share."""

import functools
import subprocess

from harness import BUILD, PROGRAMS

KEY = "open-sesame-4711"


def compile_c(output, source, *flags):
    """Builds a program or library from C text."""
    subprocess.run(["cc", "-x", "c", "-", "-x", "none", "-o", output, *flags], input=source, text=True, check=True)
    return output


@functools.cache
def ask_fabric():
    program = BUILD / "tests/jobs/ask_fabric"
    program.parent.mkdir(parents=True, exist_ok=True)
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libfabric"], text=True).split()
    return compile_c(program, (PROGRAMS / "ask_fabric.c").read_text(), "-Wall", "-Wextra", "-Werror", *flags)


def assert_keeps_secrets(output, address):
    """The output has neither the key nor, in hex, any stretch of the address that looks random."""
    stretches = [address[start : start + 8] for start in range(len(address) - 7)]
    random = [stretch for stretch in stretches if len(set(stretch)) >= 7]
    assert random, address
    assert [stretch for stretch in random if stretch.hex() in output.lower()] == []
    assert KEY not in output
