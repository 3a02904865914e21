"""weft as a site's default: the machine's settings file, the module, and `weft env` in each language."""

import json
import shlex
import shutil
import subprocess

import pytest

from harness import BUILD, OPENMPI4, TRANSPOSE, TRANSPOSED, assert_paths_follow_placement, require, run
from launchers import SRUN_PMIX

CLEAN = "FI_WEFT_IFACE=eth0\nFI_WEFT_PORT_RANGE=41000-41099\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("site") / "it's a $prefix [1]"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix.with_name("first")], check=True, timeout=120)
    return prefix.with_name("first").rename(prefix)


@pytest.fixture
def prefix(installed):
    (installed / "etc").mkdir()
    yield installed
    shutil.rmtree(installed / "etc")


def examine(prefix, text, **env):
    (prefix / "etc/weft.conf").write_bytes(text.encode())
    result = run([prefix / "bin/weft", "doctor", "--json"], env=env, check=False)
    return json.loads(result.stdout)


def faults(report):
    return [finding for finding in report["findings"] if finding["severity"] == "fault"]


def test_a_file_as_people_save_it_reads_the_same_and_the_environment_outranks_it(prefix):
    text = (
        "\ufeff# Our cluster\r\n\r\n"
        'export FI_WEFT_IFACE = "eth0"  # the fast one\r\n'
        "\tport_range='41000-41099'\r\n"
        "FI_WEFT_TIMEOUT=45\r\n"
        "FI_WEFT_KEY = open#sesame "
    )
    report = examine(prefix, text, FI_WEFT_TIMEOUT="60")
    (node,) = report["surveys"]
    file = prefix / "etc/weft.conf"
    assert {name: (node["settings"][name], source) for name, source in node["setting_sources"].items()} == {
        "FI_WEFT_IFACE": ("eth0", f"{file} line 3"),
        "FI_WEFT_PORT_RANGE": ("41000-41099", f"{file} line 4"),
        "FI_WEFT_TIMEOUT": ("60", "environment"),
        "FI_WEFT_KEY": ("(hidden)", f"{file} line 6"),
    }
    assert faults(report) == []
    assert "key-in-settings-file" in [finding["id"] for finding in report["findings"]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("FI_WEFT_IFACES=eth0", "line 3 has the unknown name FI_WEFT_IFACES; use FI_WEFT_ and one of "),
        ("encrypt = maybe\nencrypt = yes", 'line 3: FI_WEFT_ENCRYPT="maybe"'),
        ("FI_WEFT_KEY 'sesame'", "line 3 is no setting; write NAME=VALUE"),
        ('FI_WEFT_KEY="sesame', "line 3 is no setting"),
    ],
    ids=range(4),
)
def test_a_wrong_line_is_refused_with_its_number(prefix, line, cause):
    report = examine(prefix, CLEAN + line)
    (fault,) = faults(report)
    assert fault["id"] == "bad-setting"
    assert cause in " ".join(map(str, fault.values()))
    assert "sesame" not in json.dumps(report)


def test_a_job_takes_its_ports_and_key_from_the_machines_file(prefix):
    (prefix / "etc/key").write_text("open-sesame\n")
    (prefix / "etc/weft.conf").write_text(f'{CLEAN}key_file = "{prefix}/etc/key"\n')
    # Only those ports are open, to any node.
    rules = "add table inet f; add chain inet f c { type filter hook input priority 0; }; "
    rules += "add rule inet f c iifname eth0 tcp flags == syn tcp dport != 41000-41099 reject with tcp reset"
    start = [*OPENMPI4.launch(2, 2), prefix / "bin/weft", "exec", OPENMPI4.compile(TRANSPOSE)]
    result = run(["sh", "-ec", '"$WEFT_NSH" n2 "nft \'$0\'"; "$@"', rules, *start], nodes=2)
    assert TRANSPOSED in result.stdout, result
    assert_paths_follow_placement(result)


def test_etc_has_the_file_if_the_prefix_has_none(installed, tmp_path):
    (tmp_path / "weft.conf").write_text("timeout=nonsense\n")
    script = 'mount -t overlay -o lowerdir="$0":/etc overlay /etc; "$1" doctor'
    result = run(["sh", "-ec", script, tmp_path, installed / "bin/weft"], nodes=2, check=False)
    assert result.returncode != 0, result
    assert '/etc/weft.conf line 1: FI_WEFT_TIMEOUT="nonsense"' in " ".join(result.stdout.split())


def plain_job():
    """A job that does not name weft."""
    return shlex.join(map(str, [*OPENMPI4.launch(2, 2), OPENMPI4.compile(TRANSPOSE)]))


def assert_ran_on_weft(result):
    assert TRANSPOSED in result.stdout, result
    assert_paths_follow_placement(result)


@pytest.mark.parametrize(
    ("shell", "line"),
    [
        ("/bin/dash", 'eval "$("$WEFT" env)"'),
        ("/usr/bin/tcsh", 'eval "`$WEFT:q env --shell csh`"'),
        ("/usr/bin/fish", "$WEFT env --shell fish | source"),
    ],
    ids=["sh", "csh", "fish"],
)
def test_env_in_each_shell(installed, tmp_path, shell, line):
    (tmp_path / "weft").symlink_to(installed / "bin/weft")
    script = f"{line}\nprintenv FI_PROVIDER_PATH\n{plain_job()}\n"
    (tmp_path / "script").write_text(script)
    result = run([require(shell), tmp_path / "script"], nodes=2, env={"WEFT": tmp_path / "weft", "HOME": tmp_path})
    assert result.stdout.startswith(f"{installed}/lib"), result
    assert_ran_on_weft(result)


def test_env_as_slurms_task_prolog(installed, tmp_path):
    prolog = tmp_path / "prolog"
    prolog.write_text(f"#!/bin/sh\nexec {shlex.quote(str(installed / 'bin/weft'))} env --shell slurm\n")
    prolog.chmod(0o755)
    assert_ran_on_weft(run([*SRUN_PMIX.launch(), f"--task-prolog={prolog}", OPENMPI4.compile(TRANSPOSE)], nodes=2))


def test_the_module_loads_and_unloads(installed, tmp_path):
    # The module command does not take every character in the name of a folder.
    prefix = shutil.copytree(installed, tmp_path / "weft", symlinks=True)
    script = f"""
        . {require("/usr/share/modules/init/bash")}
        module use {prefix}/share/weft/modulefiles
        module load weft
        command -v weft
        {plain_job()}
        module unload weft
        ! env | grep -E '^(FI_PROVIDER|OMPI_MCA|MPIR_|FI_WEFT_[^R])'"""
    result = run(["bash", "-c", script], nodes=2, env={"HOME": tmp_path})
    assert result.stdout.startswith(f"{prefix}/bin/weft\n"), result
    assert_ran_on_weft(result)
