"""Runs commands and MPI jobs on namespace nodes, and reads what weft reports about them."""

import functools
import os
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD_DIR", SOURCE / "build/release"))
CONDA = Path(os.environ.get("WEFT_CONDA_DIR", SOURCE / "build/conda"))
WEFT = BUILD / "bin/weft"
CLUSTER = SOURCE / "tools/cluster"
NSH = SOURCE / "tools/nsh"
PROGRAMS = SOURCE / "tests/jobs/programs"
TRANSPOSE = SOURCE / "examples/transpose.c"
TRANSPOSED = "transposed a 1024 x 1024 matrix on 4 ranks: 0 wrong elements"
# Under `make soak`, the tests that are about endurance run at their full length.
SOAK = os.environ.get("WEFT_SOAK") == "true"


def unavailable(reason):
    """Skips the test, except in CI, which has to run them all."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(path, remedy="run tools/setup test"):
    if not Path(path).exists():
        unavailable(f"{path} is missing: {remedy}")
    return Path(path)


@functools.cache
def namespace_refusal():
    """Why this system cannot make nodes, or None if it can."""
    probe = subprocess.run([CLUSTER, "-n", "1", "true"], capture_output=True, text=True, timeout=60, check=False)
    return probe.stderr.strip() if probe.returncode else None


def require_namespaces():
    if namespace_refusal():
        unavailable(namespace_refusal())


@dataclass(frozen=True)
class Report:
    """What one endpoint says about one path under FI_WEFT_REPORT. Processes are named host[pid]."""

    process: str
    path: str
    sent_messages: int
    sent_bytes: int
    received_messages: int
    received_bytes: int
    one_sided_operations: int
    one_sided_bytes: int
    peers: tuple


REPORT_LINE = re.compile(
    r"weft: (\S+\[\d+\]) (shm|tcp|self): sent (\d+) messages?, (\d+) bytes?; received (\d+) messages?, (\d+) bytes?; "
    r"one-sided (\d+) operations?, (\d+) bytes?; peers((?: \S+\[\d+\])*)"
)


def parse_reports(text):
    return [
        Report(process, path, *map(int, counts), tuple(peers.split()))
        for process, path, *counts, peers in REPORT_LINE.findall(text)
    ]


def host_of(process):
    return process.partition("[")[0]


@dataclass(frozen=True)
class Result:
    command: str
    returncode: int
    stdout: str
    stderr: str

    def __str__(self):
        return f"{self.command}\n--- stdout\n{self.stdout[-6000:]}\n--- stderr\n{self.stderr[-6000:]}"

    @property
    def reports(self):
        return parse_reports(self.stderr)

    @property
    def paths(self):
        """The paths that carried traffic between two processes."""
        return {report.path for report in self.reports} - {"self"}

    def total(self, field, path=None):
        """Adds up one field of Report over the job, for one path or for all."""
        return sum(getattr(report, field) for report in self.reports if path in (None, report.path))


def assert_paths_follow_placement(result):
    """Both paths were used: shared memory inside a node, and TCP between nodes."""
    assert result.paths == {"shm", "tcp"}, result
    for report in result.reports:
        for peer in report.peers:
            assert (host_of(peer) != host_of(report.process)) == (report.path == "tcp"), result


def job_environment(extra):
    """The caller's environment less what would steer a job, so that only the test decides."""
    steering = ("FI_", "OMPI_", "PRTE_", "PMI_", "PMIX_", "MPIR_", "SLURM_", "HYDRA_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(steering)}
    as_root = {
        f"{launcher}_ALLOW_RUN_AS_ROOT{suffix}": "1" for launcher in ("OMPI", "PRTE") for suffix in ("", "_CONFIRM")
    }
    return inherited | as_root | {"FI_WEFT_REPORT": "1"} | {name: str(value) for name, value in extra.items()}


def run(command, *, nodes=1, env=None, timeout=60, check=True, cwd=None):
    """Runs a command on n1 of a new cluster. Where namespaces are refused, a one-node command runs as it is."""
    if nodes > 1:
        require_namespaces()
    words = [str(word) for word in command]
    with subprocess.Popen(
        # The job has a session of its own, so it would otherwise outlive an interrupted pytest.
        ["setpriv", "--pdeathsig", "KILL", CLUSTER, "--or-here", "-n", str(nodes), *words],
        env=job_environment(env or {}),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=timeout)
            problem = f"exit status {process.returncode}" if check and process.returncode else None
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output = process.communicate(timeout=10)
            problem = f"no end after {timeout} s"
    result = Result(shlex.join(words), process.returncode, *output)
    if problem:
        pytest.fail(f"{problem}: {result}", pytrace=False)
    return result


@dataclass(frozen=True)
class Mpi:
    """One MPI installation, with its compiler wrapper and its own launcher."""

    name: str
    prefix: Path
    compiler: str
    launcher: str
    remote_shell_options: tuple

    @property
    def is_mpich(self):
        return self.name.startswith("mpich")

    def tool(self, name):
        return require(self.prefix / "bin" / name, "run tools/setup test (MPICH and Open MPI 5 need micromamba)")

    def compile(self, source):
        """Builds one C file, named in full or relative to programs/, once for each MPI."""
        return compile_program(self, PROGRAMS / source)

    def launch(self, nodes=1, ranks_per_node=2):
        """The launcher's words, to be followed by a program."""
        words = [self.tool(self.launcher), "-n", str(nodes * ranks_per_node)]
        if not self.is_mpich:
            words += ["--bind-to", "none", "--map-by", "slot:OVERSUBSCRIBE"]
        if nodes > 1:
            hosts = ",".join(f"n{node + 1}:{ranks_per_node}" for node in range(nodes))
            words += [*self.remote_shell_options, NSH, "-hosts" if self.is_mpich else "--host", hosts]
        return words

    def run(self, command, *, nodes=1, ranks_per_node=2, exec_options=("--all-traffic",), **options):
        """Runs LAUNCHER weft exec EXEC_OPTIONS COMMAND. The other options are those of run()."""
        words = [*self.launch(nodes, ranks_per_node), WEFT, "exec", *exec_options, *command]
        return run(words, nodes=nodes, **options)


@functools.cache
def compile_program(mpi, source):
    program = BUILD / "tests/jobs" / mpi.name / source.stem
    program.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-pthread"]
    if mpi.prefix != Path("/usr"):
        flags += [f"-Wl,-rpath,{mpi.prefix / 'lib'}", "-Wl,--allow-shlib-undefined"]
    # conda-forge's wrappers name a cross compiler that their packages do not bring along.
    environment = os.environ | {"MPICH_CC": "cc", "OMPI_CC": "cc"}
    subprocess.run([mpi.tool(mpi.compiler), *flags, source, "-o", program], env=environment, timeout=120, check=True)
    return program


OPENMPI4 = Mpi("openmpi4", Path("/usr"), "mpicc.openmpi", "mpirun.openmpi", ("--mca", "plm_rsh_agent"))
OPENMPI5 = Mpi("openmpi5", CONDA / "ompi", "mpicc", "prterun", ("--prtemca", "plm_ssh_agent"))
MPICH5 = Mpi("mpich5", CONDA / "mpich", "mpicc", "mpiexec.hydra", ("-launcher", "ssh", "-launcher-exec"))
# It has its own copy of libfabric inside, as a plain ./configure gives.
MPICH4 = Mpi("mpich4", CONDA / "mpich4", "mpicc", "mpiexec.hydra", ("-launcher", "ssh", "-launcher-exec"))
MPIS = (OPENMPI4, OPENMPI5, MPICH5)
