"""Which of Open MPI's components weft selects, by the release and by the user's own variables."""

import shlex
import subprocess

import pytest

from harness import WEFT, job_environment
from launchers import client

CM = {"pml": "cm", "mtl": "ofi", "btl": "self,ofi"}
OB1 = {"pml": "ob1", "mtl": "^ofi", "btl": "self,ofi", "btl_ofi_mode": "2"}
NATIVE = {"mtl": "^ofi"}


class Shell:
    """The variables after `eval "$(weft env ARGUMENTS)"` for each of the argument lists in turn, and the warnings."""

    def __init__(self, *argument_lists, **variables):
        steps = [f'eval "$({shlex.join(map(str, [WEFT, "env", *each]))})"' for each in argument_lists]
        words = ["sh", "-ec", ";".join([*steps, "env -0"])]
        done = subprocess.run(words, env=job_environment(variables), capture_output=True, text=True, check=True)
        self.variables = dict(entry.split("=", 1) for entry in done.stdout.split("\0") if entry)
        self.warnings = done.stderr.splitlines()
        self.path = {name: value for name in OB1 if (value := self.variables.get(f"OMPI_MCA_{name}"))}
        self.hook_would_choose_cm = "pml=cm" in self.variables.get("OMPI_MCA_weft_cm", "")
        self.hides_null_context = self.variables.get("FI_WEFT_NULL_CONTEXT") == "no"


def program_of_release(folder, release):
    """A program named ompi_info, whose libraries are to weft those of that release of Open MPI."""
    compile_c = ["cc", "-x", "c", "-", "-x", "none", "-o"]
    text = f'char help[] = "Whether this {release} installation supports storing of data in MPI groups";'
    subprocess.run([*compile_c, folder / "libmpi.so", "-shared"], input=text.encode(), check=True)
    (folder / "libopen-pal.so").write_bytes((folder / "libmpi.so").read_bytes())
    libraries = [f"-L{folder}", f"-Wl,--no-as-needed,-rpath,{folder}", "-lmpi", "-lopen-pal"]
    subprocess.run([*compile_c, folder / "ompi_info", *libraries], input=b"int main() {}", check=True)
    return folder / "ompi_info"


@pytest.mark.parametrize(
    ("release", "path"),
    [
        ("4.0.7", NATIVE),
        ("4.1.0", OB1),
        ("5.0.0", OB1),
        ("5.0.10", OB1),
        ("5.0.11a1", OB1),
        ("5.0.11", OB1),
        ("6.0.0", OB1),
    ],
)
def test_release_decides(release, path, tmp_path):
    program = program_of_release(tmp_path, release)
    shell = Shell([program])
    assert shell.path == path
    assert shell.hides_null_context
    assert len(shell.warnings) == (path == NATIVE)

    insisting = Shell([program], OMPI_MCA_pml="cm")
    assert (insisting.path["pml"], insisting.path["mtl"]) == ("cm", "ofi")
    assert insisting.hides_null_context
    assert len(insisting.warnings) == (release != "5.0.11")


def test_pml_cm_is_left_to_the_hook_which_a_list_of_hooks_cannot_drop_by_accident():
    shell = Shell([client("openmpi5"), "--an-argument"], OMPI_MCA_hook="comm_method")
    assert (shell.path, shell.hook_would_choose_cm, shell.variables["OMPI_MCA_hook"]) == (OB1, True, "comm_method,weft")
    assert not Shell([client("openmpi5")], OMPI_MCA_hook="^weft").hook_would_choose_cm


@pytest.mark.parametrize("arguments", [[], ["sh"], ["/usr/bin/python3"]], ids=" ".join)
def test_unknown_release_gets_the_safe_path(arguments):
    shell = Shell(arguments)
    assert (shell.path, shell.hides_null_context, shell.warnings) == (OB1, True, [])


@pytest.mark.parametrize(("release", "path"), [("4.0.7", NATIVE), ("5.0.11", OB1)])
def test_open_mpi_on_path_can_only_make_weft_env_more_careful(release, path, tmp_path):
    program_of_release(tmp_path, release)
    assert Shell([], PATH=f"{tmp_path}:/usr/bin:/bin").path == path


def test_mpich_and_libfabric_programs_keep_every_error_entry():
    assert not Shell([], [client("mpich5")]).hides_null_context
    assert not Shell(["fi_info"]).hides_null_context


def test_earlier_settings_of_wefts_are_not_the_users():
    assert Shell([], [client("openmpi5")]).hook_would_choose_cm
    shell = Shell([client("openmpi5")], [client("openmpi4")])
    assert (shell.path, shell.warnings) == (OB1, [])


def test_user_may_overrule_earlier_settings_of_wefts():
    shell = Shell([], **Shell([]).variables | {"OMPI_MCA_pml": "ucx"})
    assert shell.path == {"pml": "ucx"}
    assert ["OMPI_MCA_pml=ucx keeps" in warning for warning in shell.warnings] == [True]


@pytest.mark.parametrize(
    ("users", "path", "blamed"),
    [
        ({"pml": "ob1"}, OB1, None),
        ({"pml": "^ucx"}, OB1, None),
        ({"mtl": "ofi"}, OB1 | {"mtl": "ofi"}, None),
        ({"btl": "self"}, OB1, None),
        ({"btl": "^openib"}, OB1, None),
        ({"btl": "self,tcp"}, NATIVE | {"btl": "self,tcp"}, "btl"),
        ({"btl_ofi_mode": "0"}, NATIVE | {"btl_ofi_mode": "0"}, "btl_ofi_mode"),
        ({"mtl": "psm2"}, {"mtl": "psm2"}, "mtl"),
        ({"pml": "^ucx", "mtl": "ofi"}, OB1 | {"mtl": "ofi"}, None),
        ({"pml": "^ob1"}, CM, "pml"),
    ],
    ids=str,
)
def test_users_variables_under_a_faulty_release(users, path, blamed, tmp_path):
    program = program_of_release(tmp_path, "4.1.6")
    shell = Shell([program], **{f"OMPI_MCA_{name}": value for name, value in users.items()})
    assert shell.path == path
    assert [f"your OMPI_MCA_{blamed}=" in warning for warning in shell.warnings] == ([True] if blamed else [])


@pytest.mark.parametrize(("mtls", "priority"), [("none", "50"), ("ofi", "5")])
def test_user_chooses_the_kind_of_window(mtls, priority):
    for program in (client("openmpi4"), "/usr/bin/python3"):
        assert Shell([program], OMPI_MCA_osc_rdma_mtls=mtls).variables.get("OMPI_MCA_osc_rdma_priority") == priority


def test_a_btl_list_is_narrowed_or_else_blamed_for_windows_that_leave_weft():
    narrowed = Shell([client("openmpi5")], OMPI_MCA_btl="^usnic", OMPI_MCA_pml="^ucx")
    assert (narrowed.path, narrowed.warnings) == (OB1, [])
    kept = Shell([client("openmpi5")], OMPI_MCA_btl="self,sm,tcp")
    assert (kept.path, kept.hook_would_choose_cm) == (NATIVE | {"btl": "self,sm,tcp"}, True)
    assert ["keeps Open MPI's windows away" in warning for warning in kept.warnings] == [True]


def test_only_what_may_be_intel_mpi_has_its_windows_on_messages():
    for program, value in (("sh", "0"), (client("mpich5"), None)):
        assert Shell([program], I_MPI_ROOT="/opt/intel").variables.get("MPIR_CVAR_CH4_OFI_ENABLE_RMA") == value


def test_a_list_of_providers_that_admits_weft_is_narrowed_to_it():
    for providers in ("^psm3", "tcp,weft"):
        shell = Shell([client("mpich5")], FI_PROVIDER=providers)
        assert (shell.variables["FI_PROVIDER"], shell.warnings) == ("weft", [])
