"""`weft doctor`, alone and under each launcher, on healthy jobs and on each fault that it knows."""

import json
import re
import shlex
import shutil
import sys

import pytest

from diagnosis import KEY, assert_keeps_secrets, compile_c
from harness import BUILD, CONDA, PROGRAMS, WEFT, require_namespaces, run
from launchers import HYDRA, PRTERUN, SRUN_PMI2, SRUN_PMIX, client

SCREEN_LINES = 24
SHORT_TIMEOUT = ("--timeout", "2")
PROVIDER = next(BUILD.glob("lib*/**/libweft-fi.so"), None)


def doctor(*arguments, before=(), **options):
    """The JSON report. `before` holds the words of launcher and wrappers."""
    require_namespaces()
    result = run([*before, WEFT, "doctor", "--json", *arguments], check=False, **options)
    assert result.stdout.startswith("{"), result
    report, _ = json.JSONDecoder().raw_decode(result.stdout)
    assert report["ok"] == (result.returncode == 0) == all(f["severity"] != "fault" for f in report["findings"]), result
    assert all(finding["fix"] for finding in report["findings"])
    return report


def finding(report, kind, severity):
    """The one finding of that kind, beside which there is no other fault."""
    [found] = [each for each in report["findings"] if each["id"] == kind]
    assert [each["id"] for each in report["findings"] if each["severity"] == "fault"] == [kind] * (severity == "fault")
    assert found["severity"] == severity
    return found


def first(commands):
    """Words that run shell commands, and then the words that follow."""
    return ["sh", "-ec", commands + '\nexec "$@"', "sh"]


def in_rank(rank, commands):
    return first(f'if [ "$PMI_RANK" = {rank} ]; then {commands}; fi')


def firewall(host, hook, rule):
    table = f"add table inet t; add chain inet t c {{ type filter hook {hook} priority 0; }}; add rule inet t c {rule}"
    return first(f"$WEFT_NSH {host} \"nft '{table}'\"")


def pairs(report, path):
    return sorted((each["from"], each["to"]) for each in report["exchanges"] if each["ok"] and each["path"] == path)


def all_pairs(ranks):
    return [(one, other) for one in ranks for other in ranks if one != other]


def stub_mpich(folder, *flags):
    """A program that seems to use an MPICH without libfabric."""
    compile_c(folder / "libmpich.so.12", "int MPI_Init;", "-shared", "-Wl,--no-as-needed", *flags)
    main = "extern int MPI_Init; int main() { return MPI_Init; }"
    return compile_c(folder / "app", main, f"-L{folder}", "-l:libmpich.so.12", f"-Wl,-rpath,{folder}")


@pytest.mark.parametrize(
    ("launcher", "mpi"),
    [(HYDRA, "mpich5"), (PRTERUN, "openmpi5"), (SRUN_PMI2, "mpich5"), (SRUN_PMIX, "openmpi4")],
    ids=lambda value: getattr(value, "name", value),
)
def test_healthy_job_gets_one_clean_screen(launcher, mpi):
    lines = run([*launcher.launch(), WEFT, "doctor", client(mpi)], nodes=2).stdout.splitlines()
    assert len(lines) <= SCREEN_LINES and lines[-1] == "No faults found.", lines
    text = "\n".join(lines)
    assert "4 ranks on 2 nodes: n1, n2" in text and "4 exchanges over shm" in text, text
    for source, target in all_pairs((1, 2)):
        assert re.search(rf"n{source} -> n{target}: tcp 10\.77\.0\.{target}:\d+, [\d.]+ us", text), text


def test_every_pair_of_nodes_is_tried_both_ways_with_one_port_a_rank():
    report = doctor(before=HYDRA.launch((2, 1, 1)), nodes=3, env={"FI_WEFT_PORT_RANGE": "20000-20001"})
    assert (report["hosts"], report["findings"]) == (["n1", "n1", "n2", "n3"], [])
    assert (pairs(report, "shm"), pairs(report, "tcp")) == (all_pairs((0, 1)), all_pairs((0, 2, 3)))
    for exchange in report["exchanges"]:
        assert exchange["latency_microseconds"] > 0
        assert exchange["path"] == "shm" or re.fullmatch(r"10\.77\.0\.\d:2000[01]", exchange["address"])


def test_thousands_of_ranks_fit_one_screen_with_no_secret():
    require_namespaces()
    launcher = [sys.executable, PROGRAMS / "play_launcher.py", 2048, 128]
    result = run([*launcher, WEFT, "doctor"], env={"FI_WEFT_KEY": KEY, "FI_WEFT_KYE": KEY})
    assert "2048 ranks on 16 nodes" in result.stdout and "FI_WEFT_KEY=(hidden)" in result.stdout, result
    assert "weft has no setting FI_WEFT_KYE" in result.stdout
    assert len(result.stdout.splitlines()) <= SCREEN_LINES, result
    assert_keeps_secrets(result.stdout, first_address(result))


def test_json_has_no_secret():
    require_namespaces()
    launcher = [sys.executable, PROGRAMS / "play_launcher.py", 2, 1]
    result = run([*launcher, WEFT, "doctor", "--json"], env={"FI_WEFT_KEY": KEY})
    assert_keeps_secrets(result.stdout, first_address(result))


def first_address(result):
    """The address that rank 0 gave to play_launcher.py: in CBOR, 64 bytes after their name and length."""
    return bytes.fromhex(re.search(b"address".hex() + r"7840(\w{128})", result.stderr)[1])


@pytest.mark.parametrize(
    ("hook", "verdict", "words"),
    [("input", "drop", "takes no connection from n1, n3"), ("output", "reject", "cannot connect to n1, n3")],
)
def test_node_that_blocks_the_ports_is_named(hook, verdict, words):
    before = [*firewall("n2", hook, f"tcp dport 20000-20100 {verdict}"), *HYDRA.launch((1, 1, 1))]
    report = doctor(*SHORT_TIMEOUT, before=before, nodes=3, env={"FI_WEFT_PORT_RANGE": "20000-20100"})
    found = finding(report, "node-blocked", "fault")
    assert found["text"].startswith("n2 is blocked") and words in found["text"]
    assert re.search(r"10\.77\.0\.\d.*20\d\d\d", found["text"])
    assert "firewall of n2" in found["fix"] and "FI_WEFT_PORT_RANGE=20000-20100" in found["fix"]
    assert pairs(report, "tcp") == [pair for pair in all_pairs(range(3)) if pair[hook == "input"] != 1]


def test_link_that_drops_large_packets_is_named():
    before = [*firewall("n2", "output", "tcp sport 20000 meta length gt 1400 drop"), *HYDRA.launch((1, 1))]
    report = doctor(*SHORT_TIMEOUT, before=before, nodes=2, env={"FI_WEFT_PORT_RANGE": "20000-20000"})
    assert "MTU" in finding(report, "large-transfer-failed", "fault")["fix"]


def test_rank_with_another_key_is_named():
    before = [*HYDRA.launch((1, 1, 1)), *in_rank(1, f"export FI_WEFT_KEY={KEY}")]
    report = doctor(before=before, nodes=3, env={"FI_WEFT_KEY": KEY[::-1]})
    assert {(each["id"], *each["ranks"]) for each in report["findings"]} == {("key-mismatch", 1)}
    assert KEY not in str(report) and KEY[::-1] not in str(report)


def test_rank_in_a_container_with_no_network_is_named():
    report = doctor(*SHORT_TIMEOUT, before=[*HYDRA.launch((3,)), *in_rank(2, 'set -- unshare --net "$@"')])
    faults = {(each["id"], *each["ranks"]) for each in report["findings"] if each["severity"] == "fault"}
    assert (faults, pairs(report, "shm")) == ({("local-exchange-failed", 2)}, all_pairs((0, 1)))


def test_refused_cross_memory_access_is_a_note(tmp_path):
    source = """#include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(int argc, char** argv) {
      struct sock_filter rules[] = {
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 0, 1),
          BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
      return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) || execv(argv[1], argv + 1);
    }"""
    report = doctor(before=[compile_c(tmp_path / "confine", source)])
    assert "not permitted" in finding(report, "no-cross-memory", "note")["text"]
    assert (report["surveys"][0]["cross_memory"], pairs(report, "shm")) == (False, [(0, 0)])


def test_small_locked_memory_limit_is_found_inside_the_rank():
    report = doctor(before=[*HYDRA.launch(), *in_rank(3, "ulimit -l 64")], nodes=2)
    found = finding(report, "locked-memory-low", "warning")
    assert found["ranks"] == [3] and "LimitMEMLOCK" in found["fix"]
    assert all(words in found["text"] for words in ("64 KiB", "weft locks nothing", "verbs", "psm2"))
    assert finding(report, "limits-differ", "warning")["ranks"] == [3]
    assert len(pairs(report, "shm")) == 4


@pytest.mark.parametrize(("option", "severity", "fix"), [("-Sn", "warning", "weft exec"), ("-n", "fault", "NOFILE")])
def test_too_few_descriptors(option, severity, fix):
    assert fix in finding(doctor(before=first(f"ulimit {option} 60")), "descriptors-low", severity)["fix"]


def test_path_of_each_pair_is_shown_for_ranks_in_their_own_user_namespaces():
    report = doctor(before=[*HYDRA.launch((4,)), "unshare", "--user", "--map-root-user"])
    assert report["ok"] and pairs(report, "shm") == all_pairs(range(4))


def test_pair_on_one_node_that_uses_tcp_is_shown():
    text = run([*HYDRA.launch((2,)), WEFT, "doctor"], env={"FI_WEFT_SHM": "no"}).stdout
    assert "FI_WEFT_SHM=no" in text and re.search(r"rank 1 -> rank 0: tcp [\d.]+:\d+", text), text


@pytest.mark.parametrize(
    ("variable", "value", "kind", "words", "fix"),
    [
        ("FI_PROVIDER", "tcp,verbs", "provider-excluded", "FI_PROVIDER=tcp,verbs", "FI_PROVIDER=weft"),
        ("FI_PROVIDER", "^weft", "provider-excluded", "FI_PROVIDER=^weft", "FI_PROVIDER=weft"),
        ("FI_PROVIDER_PATH", "/no/where", "provider-path", "/no/where: No such file", "libfabric"),
        ("FI_WEFT_IFACE", "ib7", "bad-setting", "eth0", "Correct FI_WEFT_IFACE"),
    ],
)
def test_wrong_variable_is_named(variable, value, kind, words, fix):
    found = finding(doctor(env={variable: value}), kind, "fault")
    assert words in found["text"] and fix in found["fix"]


@pytest.mark.parametrize("options", [[], ["--as", "gni"]])
def test_settings_of_weft_exec_are_no_fault(options):
    assert doctor(before=[WEFT, "exec", *options])["findings"] == []


def test_open_mpi_needs_two_ports_a_rank_on_its_fast_path():
    def findings(program):
        report = doctor(program, before=PRTERUN.launch((2,)), env={"FI_WEFT_PORT_RANGE": "20000-20002"})
        return [each["severity"] for each in report["findings"] if each["id"] == "ports-low"]

    assert findings(client("openmpi5")) == ["fault"]
    assert findings("/usr/bin/python3") == ["warning"]
    assert findings(client("mpich5")) == []


def test_exhausted_port_range_is_named_and_the_other_ranks_go_on():
    report = doctor(before=HYDRA.launch((3,)), env={"FI_WEFT_PORT_RANGE": "20000-20001"})
    found = finding(report, "endpoint-failed", "fault")
    assert len(found["ranks"]) == 1 and "20000-20001" in found["text"]
    assert len(pairs(report, "shm")) == 2


@pytest.mark.parametrize(
    ("source", "kind", "words"),
    [("int fi_version() { return 0x1000b; }", "libfabric-old", "1.11"), ("", "libfabric-missing", "fi_version")],
)
def test_unusable_libfabric(tmp_path, source, kind, words):
    compile_c(tmp_path / "libfabric.so.1", source, "-shared")
    assert words in finding(doctor(env={"LD_LIBRARY_PATH": tmp_path}), kind, "fault")["text"]


def test_reason_why_the_provider_does_not_load(tmp_path):
    weft, provider = tmp_path / "bin/weft", tmp_path / PROVIDER.relative_to(BUILD)
    weft.parent.mkdir()
    shutil.copy(WEFT, weft)
    assert f"{provider} is missing" in run([weft, "doctor"], check=False).stdout
    provider.parent.mkdir(parents=True)
    compile_c(provider, "void fi_future(void); void fi_prov_ini(void) { fi_future(); }", "-shared", "-fPIC")
    result = run([weft, "doctor"], check=False)
    assert result.returncode == 1 and re.search("weft does not load in .* symbol: fi_future", result.stdout), result


@pytest.mark.parametrize(
    ("body", "words"),
    [('write(2, "bad \\033card", 9); abort();', "Aborted.*last words: bad .x1bcard"), ("pause();", "hung")],
)
def test_driver_that_aborts_or_hangs_is_a_finding(tmp_path, body, words):
    source = f"#include <stdlib.h>\n#include <unistd.h>\nvoid fi_prov_ini(void) {{ {body} }}"
    compile_c(tmp_path / "libbad-fi.so", source, "-shared", "-fPIC", "-w")
    timeout = "200ms" if words == "hung" else "5"
    result = run([WEFT, "doctor", "--timeout", timeout], env={"FI_PROVIDER_PATH": tmp_path}, check=False)
    assert result.returncode == 1 and re.search(f"FAULT +A test process .*{words}", result.stdout), result


def test_rank_that_never_comes_does_not_hang_it():
    report = doctor("--timeout", "400ms", before=[*HYDRA.launch((2,)), *in_rank(0, "exec sleep 100")])
    [found] = [each for each in report["findings"] if each["id"] == "job-incomplete"]
    assert "not all ranks arrived" in found["text"] and "Only rank 1" in found["text"]


@pytest.mark.parametrize(
    ("launcher", "mpi", "speaks", "offers"),
    [
        (HYDRA, "openmpi5", "speaks PMIx", "Hydra offers PMI-1 and PMI-2"),
        (SRUN_PMI2, "openmpi5", "speaks PMIx", "srun --mpi=pmi2 offers PMI-1 and PMI-2"),
        (PRTERUN, "mpich5", "speaks PMI-1", "prterun offers PMIx"),
    ],
    ids=["hydra", "srun", "prterun"],
)
def test_program_and_launcher_that_do_not_match(launcher, mpi, speaks, offers):
    report = doctor(client(mpi), before=launcher.launch((2,)))
    found = finding(report, "launcher-mismatch", "fault")
    assert speaks in found["text"] and offers in found["text"] and "weft exec" in found["fix"]
    assert report["launch_line"].endswith(f"weft exec {client(mpi)}")


def test_mpich_built_for_pmix_under_hydra_is_a_fault_until_bridged(tmp_path):
    program = stub_mpich(tmp_path, "-l:libpmix.so.2")
    found = finding(doctor(program, before=HYDRA.launch((4,))), "launcher-mismatch", "fault")
    assert "(MPICH) speaks PMIx" in found["text"] and found["ranks"] == [0, 1, 2, 3]
    report = doctor(program, before=[*HYDRA.launch((2,)), WEFT, "exec"])
    assert "built without libfabric" in finding(report, "no-libfabric-support", "warning")["text"]
    assert "--keep-provider" in report["launch_line"]


def test_srun_with_no_pmi_server_is_a_fault_unless_it_starts_one_task():
    def task(rank, tasks):
        return {"SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": tasks, "SLURM_PROCID": rank}

    report = doctor(client("openmpi5"), env=task(0, 4))
    assert [each["id"] for each in report["findings"]] == ["launcher-mismatch", "no-pmi-server"]
    assert report["launch_line"].startswith("srun --mpi=pmi2 -n 4 ")
    assert run([WEFT, "doctor"], env=task(3, 4)).stdout == ""
    assert doctor(client("openmpi5"), env=task(0, 1))["findings"] == []


def test_alone_it_loads_the_programs_libfabric_and_its_launch_line_works(tmp_path):
    program = shutil.copy(client("mpich5"), tmp_path / "my $(app)'s")
    report = doctor(program)
    [survey] = report["surveys"]
    assert survey["libfabric"]["path"].startswith(str(CONDA)) and survey["provider"]["path"] == str(PROVIDER.resolve())
    assert survey["program"] | {"path": 0} == {
        "ports_per_rank": 1,
        "open_mpi_path": "",
        "path": 0,
        "runtime": "MPICH",
        "protocol": "PMI-1",
        "libfabric_support": "yes",
    }
    assert [(each["name"], each["address"]) for each in survey["interfaces"]] == [("eth0", "10.77.0.1")]
    assert (report["findings"], pairs(report, "shm")) == ([], [(0, 0)])
    assert "rank 1 of 2" in run(["sh", "-c", report["launch_line"]]).stdout


@pytest.mark.parametrize("separator", [[], ["--"]], ids=" ".join)
def test_arguments_of_the_program_go_into_the_launch_line_as_typed(separator):
    command = ["/bin/true", "input", "--help", "--timeout", "soon", "", "a b", "$HOME", "[1,2]", "--", "env", "-x"]
    report = doctor(*separator, *command)
    assert report["ok"] and report["surveys"][0]["program"]["path"] == "/bin/true"
    assert shlex.split(report["launch_line"])[-len(command) - 1 :] == ["exec", *command]


def test_program_is_never_run(tmp_path):
    source = '#include <fcntl.h>\n__attribute__((constructor)) void mark(void) { creat("ran", 0600); }\nint main() {}'
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\ntouch ran\n")
    script.chmod(0o755)
    for program in (compile_c(tmp_path / "app", source), script):
        assert doctor(program, cwd=tmp_path)["surveys"][0]["program"]["libfabric_support"] == "unknown"
    assert not (tmp_path / "ran").exists()


def test_program_that_cannot_start(tmp_path):
    assert "./absent" in finding(doctor("./absent"), "program-missing", "fault")["text"]
    library = compile_c(tmp_path / "libgone.so", "int nothing;", "-shared")
    program = compile_c(tmp_path / "app", "int main() {}", "-Wl,--no-as-needed", library)
    library.unlink()
    assert "libgone.so" in finding(doctor(program), "program-unloadable", "fault")["text"]


@pytest.mark.parametrize(
    ("variable", "value"), [("OMPI_MCA_pml", "ucx"), ("OMPI_MCA_opal_common_ofi_provider_include", "psm2")]
)
def test_mpi_that_is_steered_away_from_weft(variable, value):
    report = doctor(client("openmpi5"), env={variable: value})
    assert f"{variable}={value}" in finding(report, "mpi-steered-away", "warning")["text"]


def test_open_mpi_path_is_judged_by_the_release():
    def findings(program, **variables):
        return {
            each["id"] for each in doctor(client(program), env=variables)["findings"] if each["id"].startswith("mpi-")
        }

    assert findings("openmpi4", OMPI_MCA_pml="ob1") == set()
    assert findings("openmpi5", OMPI_MCA_pml="cm") == set()
    assert findings("openmpi4", OMPI_MCA_pml="cm") == {"mpi-faulty-path"}
    assert findings("openmpi4", OMPI_MCA_btl="self,tcp") == set()
    assert findings("openmpi4", OMPI_MCA_pml="ob1", OMPI_MCA_btl="self,tcp") == {"mpi-steered-away"}
    assert findings("openmpi5", OMPI_MCA_btl="self,tcp") == {"mpi-steered-away"}


@pytest.mark.parametrize(
    ("program", "variables", "start", "reason"),
    [
        ("openmpi4", {}, "weft's own pml and osc", "built for this Open MPI"),
        ("openmpi4", {"OMPI_MCA_pml": "ob1"}, "pml ob1", "your OMPI_MCA_ variables"),
        ("openmpi5", {}, "pml cm", "were built for Open MPI 4.1"),
        ("openmpi5", {"OMPI_MCA_mpi_ft_enable": "1"}, "pml ob1", "tolerates faults"),
        (None, {}, "weft's own pml and osc if it runs Open MPI 4.1", "otherwise pml cm"),
    ],
    ids=str,
)
def test_it_says_which_path_open_mpi_takes_and_why(program, variables, start, reason):
    [survey] = doctor(client(program) if program else "sh", env=variables)["surveys"]
    path = survey["program"]["open_mpi_path"]
    assert path.startswith(start) and reason in path, path


def test_active_rdma_hardware_is_pointed_out():
    devices = """mount -t tmpfs tmpfs /sys/class
    port() { mkdir -p $1/device $1/ports/1; echo "$2" >$1/ports/1/state; echo '100 Gb/sec' >$1/ports/1/rate; }
    mkdir /sys/class/infiniband; cd /sys/class/infiniband
    port mlx5_0 '4: ACTIVE'; port mlx5_1 '1: DOWN'; port rxe0 '4: ACTIVE'; echo eth0 >rxe0/parent"""
    report = doctor(before=first(devices))
    assert report["surveys"][0]["rdma_devices"] == ["mlx5_0:1 at 100 Gb/sec"]
    assert "--keep-provider" in finding(report, "rdma-hardware", "note")["fix"]


def test_host_name_that_a_silent_resolver_leaves_unresolved(tmp_path):
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30\n")
    silent = (
        "import socket, subprocess, sys; server = socket.socket(type=socket.SOCK_DGRAM); "
        "server.bind(('127.0.0.1', 53)); sys.exit(subprocess.call(sys.argv[1:]))"
    )
    unknown = first(f"hostname stranger; mount --bind {tmp_path}/resolv.conf /etc/resolv.conf")
    report = doctor(before=[*unknown, sys.executable, "-c", silent], timeout=25)
    found = finding(report, "host-name-unresolved", "warning")
    assert "no answer in 2 s" in found["text"] and "launcher" in found["text"] and "/etc/hosts" in found["fix"]
    assert pairs(report, "shm") == [(0, 0)]


@pytest.mark.parametrize("value", ["0", "-1", "soon", "nan", "1e9"])
def test_bad_timeout_is_refused(value):
    result = run([WEFT, "doctor", f"--timeout={value}"], check=False)
    assert result.returncode == 2 and "--timeout" in result.stderr
