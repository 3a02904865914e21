"""The launchers and the programs that `weft exec` has to join, in every pairing."""

import functools
import re
import shlex
import subprocess
from dataclasses import dataclass

from harness import BUILD, MPICH5, NSH, OPENMPI4, OPENMPI5, PROGRAMS, WEFT, Mpi, require, require_namespaces, run


@dataclass(frozen=True)
class Launcher:
    name: str
    mpi: Mpi | None = None  # Or Slurm.
    command: str | None = None  # If it is not the MPI's usual one.

    def launch(self, slots=(2, 2), ranks=None, cyclic=False):
        """The words that start `ranks` ranks, by default one a slot, on nodes n1, n2... with these many slots."""
        require_namespaces()
        count = ["-n", str(ranks or sum(slots))]
        if not self.mpi:
            require("/usr/sbin/slurmd")
            plugin = self.name.removeprefix("srun-")
            layout = "cyclic" if cyclic else f"plane={slots[0]}"
            return [PROGRAMS / "with_slurm", "srun", f"--mpi={plugin}", "-N", str(len(slots)), "-m", layout, *count]
        start = [self.mpi.tool(self.command or self.mpi.launcher), *self.mpi.remote_shell_options, NSH, *count]
        hosts = ",".join(f"n{node + 1}:{each}" for node, each in enumerate(slots))
        if self.mpi.is_mpich:
            return [*start, "-hosts", hosts, *(["-ppn", "1"] if cyclic else [])]
        return [*start, "--host", hosts, "--bind-to", "none", "--map-by", "node" if cyclic else "slot"]

    def run(self, *arguments, slots=(2, 2), ranks=None, cyclic=False, **options):
        """Runs LAUNCHER weft exec ARGUMENTS. The other options are those of harness.run()."""
        return run([*self.launch(slots, ranks, cyclic), WEFT, "exec", *arguments], nodes=len(slots), **options)


HYDRA = Launcher("hydra", MPICH5)
MPIRUN4 = Launcher("mpirun4", OPENMPI4)
PRTERUN = Launcher("prterun", OPENMPI5)
MPIRUN5 = Launcher("mpirun5", OPENMPI5, "mpirun")
SRUN_PMI2 = Launcher("srun-pmi2")
SRUN_PMIX = Launcher("srun-pmix")
LAUNCHERS = (HYDRA, MPIRUN4, PRTERUN, SRUN_PMI2, SRUN_PMIX)


def name_of(value):
    """Names a launcher in a test's id."""
    return getattr(value, "name", None)


@functools.cache
def client(name):
    """The program that reports its place in a job, built for an MPI (by its name), for "pmi2" or for "pmix"."""
    for mpi in (MPICH5, OPENMPI4, OPENMPI5):
        if mpi.name == name:
            return mpi.compile("place_mpi.c")
    flags = ["-lpmi2"]
    if name == "pmix":
        found = subprocess.check_output(["pkg-config", "--cflags", "--libs", "pmix"], text=True)
        flags = shlex.split(found.replace("-I", "-isystem"))
    program = BUILD / f"tests/jobs/place_{name}"
    program.parent.mkdir(parents=True, exist_ok=True)
    source = PROGRAMS / f"place_{name}.c"
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", source, *flags, "-o", program], timeout=120, check=True)
    return program


def assert_one_job(result, hosts):
    """Checks that the clients formed one job, with rank k on hosts[k], and knew with whom they share a node."""
    expected = [
        f"rank {rank} of {len(hosts)} on {host} with {hosts.count(host)} sum {sum(range(len(hosts)))}"
        for rank, host in enumerate(hosts)
    ]
    assert sorted(re.findall(r"rank \d+ of .*", result.stdout)) == sorted(expected), result
