"""The frame of the weft command, and what `weft exec` and `weft env` do where there is no launcher."""

import re
import shutil
import signal
import socket
import subprocess

import pytest

from harness import BUILD, SOURCE, WEFT, job_environment, run

PROVIDER = next(BUILD.glob("lib*/**/libweft-fi.so"), None)


def settings(*options, weft=WEFT, **variables):
    """The environment that a program gets."""
    listing = run([weft, "exec", *options, "env", "-0"], env=variables).stdout
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


def verbs():
    listed = run([WEFT, "--help"]).stdout.partition("Subcommands:")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", listed, re.MULTILINE)


def test_version():
    assert re.fullmatch(r"weft \d+\.\d+\.\d+\n", run([WEFT, "--version"]).stdout)


def test_every_verb_has_an_example():
    assert {"exec", "env"} <= set(verbs())
    for verb in verbs():
        assert f"weft {verb}" in run([WEFT, verb, "--help"]).stdout.partition("Examples:")[2]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "Usage"),
        (["exce"], "exce"),
        (["exec"], "PROGRAM"),
        (["exec", "--al-traffic", "true"], "--al-traffic"),
        (["exec", "--pmi", "pmi3", "true"], "pmi1,pmi2,pmix"),
        (["exec", "--as", "psm2", "true"], "gni"),
        (["exec", "--keep-provider", "--all-traffic", "true"], "excludes"),
        (["exec", "--keep-provider", "--explain", "true"], "--explain excludes --keep-provider"),
    ],
)
def test_bad_command_line_is_named(words, complaint):
    result = run([WEFT, *words], check=False)
    assert result.returncode == 2
    assert complaint in result.stderr


@pytest.mark.parametrize("options", [[], ["--"], ["--pmi", "ALL"]], ids=" ".join)
def test_arguments_reach_the_program_as_typed(options):
    arguments = ["--help", "", "a b", "$HOME", "[1,2]", "--", "env", "--pmi=none", "-x", "++"]
    assert run([WEFT, "exec", *options, "printf", "<%s>", *arguments]).stdout == "".join(f"<{a}>" for a in arguments)


def test_missing_program_is_named_without_its_escapes():
    result = run([WEFT, "exec", "no\x1b[2Jsuch"], check=False)
    assert (result.returncode, result.stderr) == (127, "weft: cannot run no\\x1b[2Jsuch: No such file or directory\n")
    assert run([WEFT, "exec", "/etc/passwd"], check=False).returncode == 126


def test_two_byte_control_is_spelt_out_and_letters_are_kept():
    assert "run \\xc2\\x9b2J\u00a3\u00db:" in run([WEFT, "exec", "\u009b2J\u00a3\u00db"], check=False).stderr


def test_closed_streams_stay_closed_under_the_bridge():
    program = "test $PMI_FD -gt 2 && test ! -e /proc/$$/fd/0 && test ! -e /proc/$$/fd/2 && echo closed"
    assert run(["sh", "-c", '"$0" exec --pmi pmi1 sh -c "$1" <&- 2>&-', WEFT, program]).stdout == "closed\n"


def test_launcher_that_has_gone_is_refused_with_the_way_out():
    stale = {"PMIX_NAMESPACE": "ended", "PMIX_RANK": 0}
    assert "give --pmi none" in run([WEFT, "exec", "true"], env=stale, check=False).stderr
    assert run([WEFT, "exec", "--pmi", "none", "echo", "ran"], env=stale).stdout == "ran\n"


def test_settings_that_cannot_be_written_are_an_error():
    result = run(["sh", "-c", '"$0" env >/dev/full', WEFT], check=False)
    assert result.returncode == 1 and "No space left" in result.stderr


def test_soft_limits_are_raised():
    script = 'ulimit -Sn 200; ulimit -Sl 0; "$0" exec bash -c "ulimit -Sn; ulimit -Sl"; ulimit -Hn; ulimit -Hl'
    limits = run(["bash", "-c", script, WEFT]).stdout.split()
    assert limits[:2] == limits[2:]


def test_only_libfabric_and_its_clients_are_told():
    added = settings().items() - settings("--keep-provider").items()
    assert {("FI_PROVIDER", "weft"), ("FI_PROVIDER_PATH", str(PROVIDER.parent))} <= added
    assert all(name.startswith(("FI_PROVIDER", "FI_WEFT_", "MPIR_CVAR_", "OMPI_MCA_", "SHMEM_")) for name, _ in added)
    assert "MPIR_CVAR_NOLOCAL" not in dict(added)


def test_job_waits_for_a_silent_peer_as_the_kernel_would_unless_the_user_says():
    names = ("FI_WEFT_TIMEOUT", "FI_WEFT_WARN")
    assert [*map(settings().get, names)] == ["kernel", "yes"]
    assert [*map(settings(FI_WEFT_TIMEOUT=7, FI_WEFT_WARN="no").get, names)] == ["7", "no"]


def test_options_add_their_settings():
    told = settings("--all-traffic", "--explain", "--as", "GNI")
    assert (told["MPIR_CVAR_NOLOCAL"], told["FI_WEFT_EXPLAIN"], told["FI_PROVIDER"]) == ("1", "1", "gni")
    assert "provider: gni\n" in run([WEFT, "exec", "--as", "gni", "fi_info"]).stdout


def test_users_settings_are_left_alone():
    told = settings("--all-traffic", OMPI_MCA_pml="ucx", MPICH_NO_LOCAL="0", SHMEM_OFI_PROVIDER="auto")
    assert (told["OMPI_MCA_pml"], told["SHMEM_OFI_PROVIDER"]) == ("ucx", "auto")
    assert not {"OMPI_MCA_btl", "MPIR_CVAR_NOLOCAL"} & told.keys()


@pytest.mark.parametrize("verb", [["exec", "true"], ["env"]], ids=" ".join)
def test_users_settings_that_lead_away_from_weft_are_named(verb):
    away = {"OMPI_MCA_pml": "ucx", "MPICH_CH4_NETMOD": "ucx"}
    harmless = {"OMPI_MCA_pml": "^ucx", "MPICH_CH4_NETMOD": "OFI", "SHMEM_OFI_PROVIDER": "auto"}
    assert dict(re.findall(r"your (\w+)=(\w+) keeps", run([WEFT, *verb], env=away).stderr)) == away
    assert run([WEFT, *verb], env=harmless).stderr == ""


@pytest.mark.parametrize("variable", ["SHMEM_OFI_PROVIDER", "I_MPI_OFI_PROVIDER", "FI_PROVIDER"])
def test_a_job_that_names_another_provider_gets_none_of_wefts_settings(variable):
    assert not {"FI_PROVIDER_PATH", "OMPI_MCA_pml"} & settings(**{variable: "tcp"}).keys()
    assert f"your {variable}=tcp" in run([WEFT, "env"], env={variable: "tcp"}).stderr


@pytest.mark.parametrize(("users", "told"), [("^sm", "^sm,ucx"), ("sm,rdma,ucx", "sm,rdma"), ("ucx", "ucx")])
def test_a_list_of_window_components_loses_ucx_or_gets_a_warning(users, told):
    result = run([WEFT, "exec", "printenv", "OMPI_MCA_osc"], env={"OMPI_MCA_osc": users})
    assert (result.stdout, "windows away from weft" in result.stderr) == (f"{told}\n", told == "ucx"), result


def test_users_provider_path_still_finds_weft(tmp_path):
    assert settings(FI_PROVIDER_PATH=tmp_path)["FI_PROVIDER_PATH"] == f"{PROVIDER.parent}:{tmp_path}"
    assert "provider: weft\n" in run([WEFT, "exec", "fi_info"], env={"FI_PROVIDER_PATH": tmp_path}).stdout


@pytest.mark.parametrize("choice", ["tcp", "^Weft"])
def test_provider_that_rules_weft_out_is_kept_with_a_warning(choice):
    result = run([WEFT, "exec", "sh", "-c", 'echo "$FI_PROVIDER$OMPI_MCA_pml"'], env={"FI_PROVIDER": choice})
    assert result.stdout == f"{choice}\n"
    assert "rules out weft" in result.stderr


def test_moved_prefix_and_env_agree_with_exec(tmp_path):
    prefix = tmp_path / "it's $moved"
    (prefix / "bin").mkdir(parents=True)
    weft = shutil.copy(WEFT, prefix / "bin")
    library = prefix / PROVIDER.relative_to(BUILD)
    assert f"{library} is missing" in run([weft, "exec", "true"], check=False).stderr
    library.parent.mkdir(parents=True)
    library.symlink_to(PROVIDER)
    listing = run(["sh", "-c", 'eval "$("$0" env --all-traffic)"; env', weft]).stdout
    told = settings("--all-traffic", weft=weft).items() - settings("--keep-provider").items()
    assert ("FI_PROVIDER_PATH", str(library.parent)) in told
    assert {f"{name}={value}" for name, value in told if "_spawn_" not in name} <= set(listing.splitlines())


def test_mpi_without_libfabric_gets_a_warning_and_no_settings(tmp_path):
    library, program = tmp_path / "libmpich.so.12", tmp_path / "app"
    compile_c = ["cc", "-x", "c", "-", "-x", "none", "-o"]
    subprocess.run([*compile_c, library, "-shared"], input=b"int MPI_Init;", check=True)
    main = b'char* getenv(const char*); extern int MPI_Init; int main() { return MPI_Init || getenv("OMPI_MCA_pml"); }'
    subprocess.run([*compile_c, program, f"-L{tmp_path}", "-l:libmpich.so.12"], input=main, check=True)
    result = run([WEFT, "exec", program], env={"LD_LIBRARY_PATH": tmp_path})
    assert result.stderr.count("built without libfabric, so weft will carry nothing") == 1


def test_bridge_passes_on_a_signal_and_dies_of_it_too():
    words = [WEFT, "exec", "--pmi", "pmi1", "sh", "-c", "echo $$; exec sleep 60"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=job_environment({})) as bridge:
        assert int(bridge.stdout.readline()) != bridge.pid
        bridge.send_signal(signal.SIGTERM)
        assert bridge.stdout.read() == b""
        assert bridge.wait(timeout=30) == -signal.SIGTERM


def serve_pmi2_alone(stream):
    """Plays a launcher of one rank that refuses PMI-1. Returns the commands that it got."""
    for rc in (-1, 0):
        stream.readline()
        stream.write(f"cmd=response_to_init rc={rc} pmi_version=2 pmi_subversion=0\n")
        stream.flush()
    values, commands = {}, []
    while length := stream.read(6):
        request = dict(field.split("=", 1) for field in stream.read(int(length)).split(";")[:-1])
        commands.append(request["cmd"])
        value = values.setdefault(request.get("key"), request.get("value"))
        reply = f"cmd={request['cmd']}-response;rc=0;rank=0;size=1;appnum=0;jobid=j;found=TRUE;value={value};"
        stream.write(f"{len(reply):6}{reply}")
        stream.flush()
    return commands


def test_launcher_that_speaks_only_pmi2():
    ours, theirs = socket.socketpair()
    ours.settimeout(30)
    variables = job_environment({"PMI_FD": theirs.fileno(), "PMI_RANK": 0})
    words = [WEFT, "exec", "--pmi", "pmi1", "printenv", "PMI_SIZE"]
    with ours, subprocess.Popen(words, env=variables, pass_fds=[theirs.fileno()], stdout=subprocess.PIPE) as bridge:
        theirs.close()
        commands = serve_pmi2_alone(ours.makefile("rw"))
        assert bridge.stdout.read() == b"1\n"
    assert (bridge.returncode, commands[0], commands[-1]) == (0, "fullinit", "finalize")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["e"], {"exec", "env"}),
        (["exec", "--k"], {"--keep-provider"}),
        (["exec", "--pmi", "pmi"], {"pmi1", "pmi2", "pmix"}),
        (["exec", "--pmi", "all", "printen"], {"printenv"}),
        (["exec", "--explain", "./app", "--k"], set()),
        (["exec", "--keep-provider", "printen"], {"printenv"}),
    ],
)
def test_completion(typed, offered):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _weft "$1" "${@: -1}" "${@: -2:1}"'
    result = run(["bash", "-c", script + '; echo "${COMPREPLY[@]}"', SOURCE / "src/cli/weft.bash", WEFT, *typed])
    assert set(result.stdout.split()) == offered
