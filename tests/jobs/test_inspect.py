"""`weft inspect` on stuck, stopped and foreign processes, and `weft exec --explain`."""

import json
import os
import re
import shlex
import sys

import pytest

from diagnosis import KEY, ask_fabric, assert_keeps_secrets
from harness import MPICH5, OPENMPI5, PROGRAMS, WEFT, require_namespaces, run, unavailable

PRELUDE = f"""
set -u
weft() {{ {shlex.quote(str(WEFT))} "$@"; }}
await() {{ for _ in $(seq 400); do eval "$1" && return; sleep 0.1; done; echo "never true: $1" >&2; exit 1; }}
keep() {{ name=$1; shift; "$@" >"$name" 2>&1; echo $? >"$name.status"; }}
"""


def script(folder, text, **options):
    """Runs bash in a cluster, whose end is that of all it started. Gives the output and status of each `keep NAME`."""
    require_namespaces()
    run(["bash", "-c", PRELUDE + text], cwd=folder, **options)
    return {
        status.stem: (status.with_suffix("").read_text(), int(status.read_text())) for status in folder.glob("*.status")
    }


def holder(name):
    """Shell text that starts a process with an idle endpoint. Its pid is in $NAME and its address in the file NAME."""
    words = shlex.join(map(str, [WEFT, "exec", ask_fabric(), "hold"]))
    return f"{words} >{name} & {name}=$!; await '[[ -s {name} ]]'\n"


@pytest.mark.parametrize(("mpi", "nodes", "path"), [(MPICH5, 1, "shm"), (OPENMPI5, 2, "tcp")], ids=["mpich", "ompi"])
def test_mismatched_tags_are_obvious(tmp_path, mpi, nodes, path):
    job = [*mpi.launch(nodes, 2 // nodes), WEFT, "exec", "--all-traffic", mpi.compile("mismatched_tags.c")]
    kept = script(
        tmp_path,
        f"""{shlex.join(map(str, job))} &
        launcher=$!
        await '[[ $(weft inspect 2>&1 | grep -c "unexpected tag") == {4 // nodes} ]]'
        keep text weft inspect
        keep json weft inspect --json $launcher""",
        nodes=nodes,
    )
    text, status = kept["text"]
    assert status == 0
    assert len(re.findall(r"MISMATCH +waits for tag .* \(as MPI tags, 43 and 42\)", text)) == 2 // nodes, text

    processes = json.loads(kept["json"][0])["processes"]
    assert [process["command"] for process in processes] == ["mismatched_tags"] * (2 // nodes)
    for process in processes:
        [stuck] = [endpoint for endpoint in process["endpoints"] if endpoint["mismatch"]]
        [peer] = [peer for peer in stuck["peers"] if peer["path"] != "self"]
        assert (peer["path"], peer["state"]) == (path, "connected")
        assert peer["name"].startswith(f"n{nodes}[") and peer["sent_messages"] >= 1 and peer["received_messages"] >= 1
        assert path == "shm" or peer["address"].startswith("10.77.0.2:")

        def mpi_tags(records):
            return [int(record["tag"], 16) & 0xFFFF for record in records if record["kind"] == "tagged"]

        assert mpi_tags(stuck["oldest_posted"]) == [43]
        assert mpi_tags(stuck["oldest_unexpected"]) == [42, 44]
        assert mpi_tags(stuck["oldest_operations"]) == [44]
        assert stuck["oldest_operations"][0]["bytes"] == 4 << 20


def test_stopped_process_is_named_and_the_others_are_shown_without_secrets(tmp_path):
    kept = script(
        tmp_path,
        holder("first")
        + holder("second")
        + f"""kill -STOP $first
        await "grep -q '^State:.T' /proc/$first/status"
        keep text timeout 20 {shlex.quote(str(WEFT))} inspect --timeout 60
        keep json weft inspect --json
        keep one weft inspect $second
        kill -CONT $first
        keep later weft inspect $first""",
        env={"FI_WEFT_KEY": KEY},
    )
    stopped, running = json.loads(kept["json"][0])["processes"]
    assert (stopped["status"], stopped["endpoints"]) == ("stopped", [])
    assert (running["status"], running["endpoints"][0]["progress"]) == ("answered", "auto")
    assert kept["text"][1] == 1 and f"kill -CONT {stopped['pid']}" in kept["text"][0]
    assert kept["one"][1] == 0 and re.findall(r"^pid (\d+)", kept["one"][0], re.M) == [str(running["pid"])]
    assert kept["later"][1] == 0 and "endpoint" in kept["later"][0]
    for name in ("first", "second"):
        address = bytes.fromhex((tmp_path / name).read_text())
        assert_keeps_secrets("".join(output for output, _ in kept.values()), address)


def test_says_why_a_process_cannot_be_shown(tmp_path):
    kept = script(
        tmp_path,
        """keep nobody weft inspect
        keep plain weft inspect $$
        keep missing weft inspect 4000000
        keep elsewhere weft inspect "$(</run/weft/n2)"
        keep word weft inspect app""",
        nodes=2,
    )
    expected = {
        "nobody": ("no job on this node has a weft endpoint", 1),
        "plain": ("have no weft endpoint", 1),
        "missing": ("there is no process 4000000", 1),
        "elsewhere": ("another network namespace; run: nsenter", 1),
        "word": ("PID", 2),
    }
    for name, (words, status) in expected.items():
        assert words in kept[name][0] and kept[name][1] == status, kept[name]


def test_another_user_sees_nothing(tmp_path):
    if os.geteuid() != 0:
        unavailable("only root can be two users")
    # The capability lets that user reach a build folder under a private home.
    stranger = "setpriv --reuid 65534 --inh-caps +dac_read_search --ambient-caps +dac_read_search"
    kept = script(tmp_path, holder("own") + f"keep seen {stranger} {shlex.quote(str(WEFT))} inspect $own")
    assert re.fullmatch(
        r"weft: process \d+ belongs to uid 0, and weft answers only that user and root\n", kept["seen"][0]
    )


def played(tmp_path, answer, *options):
    require_namespaces()
    if answer is not None:
        (tmp_path / "answer").write_bytes(answer)
    return run(
        [sys.executable, PROGRAMS / "play_provider.py", tmp_path / "answer", WEFT, "inspect", *options], check=False
    )


@pytest.mark.parametrize(("answer", "status"), [(None, "silent"), (b"process name=n1[1]\nendpo", "cut-short")])
def test_missing_answer_does_not_hang(tmp_path, answer, status):
    result = played(tmp_path, answer, "--json", "--timeout", "300ms" if answer is None else "20")
    assert [process["status"] for process in json.loads(result.stdout)["processes"]] == [status]
    assert result.returncode == 1


def test_odd_answer_is_shown_safely_and_briefly(tmp_path):
    peers = [b"peer name=p%d path=shm state=%s\n" % (n, b"failed" if n == 900 else b"connected") for n in range(1000)]
    answer = b"".join(
        [
            b"posted tag=0x1\nprocess name=\x1b[2J\xff version=9\nnovelty x=1\n",
            b"endpoint id=ab posted=40 unexpected=1 port=many novelty=unlisted\n",
            *peers,
            b"posted kind=tagged source=p1 tag=0xffffffffffffffff ignore=0xff bytes=8\n" * 16,
            b"unexpected kind=tagged source=p2 tag=0xffffffffffffff00 bytes=8\nend\n",
        ]
    )
    text = played(tmp_path, answer).stdout
    assert "\x1b" not in text and len(text.splitlines()) <= 24, text
    for words in ("p900 shm, failed", "and 984 more", "(16 times)", "and 24 more", "tags match, but not the sender"):
        assert words in text
    output = played(tmp_path, answer, "--json").stdout
    [endpoint] = json.loads(output)["processes"][0]["endpoints"]
    assert (len(endpoint["peers"]), endpoint["type"]) == (1000, None)
    assert "unlisted" not in output


@pytest.mark.parametrize(
    ("spoilt", "field", "asked", "offered"),
    [
        ("caps", "caps", "FI_MULTICAST", "FI_TAGGED"),
        ("type", "ep_attr->type", "FI_EP_SOCK_STREAM", "FI_EP_RDM"),
        ("addr_format", "addr_format", "FI_SOCKADDR_IB", "FI_ADDR_STR"),
        ("mr_mode", "domain_attr->mr_mode", "FI_MR_BASIC", ""),
    ],
)
def test_explain_names_the_hint_that_cannot_be_met(spoilt, field, asked, offered):
    result = run([WEFT, "exec", "--explain", ask_fabric(), spoilt], check=False)
    assert result.stdout == "fi_getinfo: -61\n"
    assert re.fullmatch(f"weft: cannot offer {field}: asked .*{asked}.*, weft offers .*{offered}.*\n", result.stderr)


def test_explanation_is_otherwise_only_in_the_log():
    words = [WEFT, "exec", ask_fabric(), "type"]
    assert run(words, check=False).stderr == ""
    logged = run(words, env={"FI_LOG_LEVEL": "warn"}, check=False).stderr
    assert "<warn> cannot offer ep_attr->type: asked FI_EP_SOCK_STREAM" in logged


def test_explain_names_a_bad_setting_and_not_the_key():
    settings = {"FI_WEFT_IFACE": "ib7", "FI_WEFT_KEY": KEY, "FI_LOG_LEVEL": "debug", "FI_LOG_PROV": "weft"}
    result = run([WEFT, "exec", "--explain", ask_fabric()], env=settings, check=False)
    assert 'weft: FI_WEFT_IFACE="ib7"' in result.stderr and KEY not in result.stderr, result


def test_openshmem_hints_and_shared_context_need_no_explanation():
    assert "cannot" not in run([WEFT, "exec", "--explain", ask_fabric()]).stderr
