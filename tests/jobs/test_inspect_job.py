"""`weft inspect --job` on jobs that hang."""

import json
import os
import shlex

import pytest

from diagnosis import KEY
from harness import BUILD, MPICH5, OPENMPI4, OPENMPI5, WEFT, run, unavailable
from launchers import HYDRA, MPIRUN4

CYCLE = "rank 2 waits for tag 43 from rank 3, which waits for tag 43 from rank 2"


def words(command):
    return shlex.join(map(str, command))


def job(mpi, trouble, *options, nodes=2, ranks_per_node=2):
    return [*mpi.launch(nodes, ranks_per_node), WEFT, "exec", *options, mpi.compile("troubled_job.c"), trouble]


def look_until(awaited, job, *, inspect=(WEFT, "inspect", "--job"), then=":", nodes=2, env=None):
    """Starts the job, and looks at it until the answer has those words. The cluster ends the job."""
    script = f"""
        {words(job)} >&2 &
        for attempt in $(seq 20); do
          sleep 0.3
          answer=$({words(inspect)} --timeout 1s 2>&1)
          case $answer in *{shlex.quote(awaited)}*) break ;; esac
        done
        echo "$answer"
        {then}"""
    result = run(["sh", "-c", script], nodes=nodes, env=env, timeout=90)
    assert awaited in result.stdout, result
    return result


@pytest.mark.parametrize("mpi", [OPENMPI4, MPICH5], ids=lambda mpi: mpi.name)
def test_names_a_cycle_on_another_node_and_tells_no_key(mpi):
    result = look_until(
        f"{CYCLE}; 2 more ranks wait for them",
        job(mpi, "cycle", "--all-traffic"),
        then=f"{words([WEFT])} inspect --job --json",
        env={"FI_WEFT_KEY": KEY},
    )
    text, brace, rest = result.stdout.partition("{")
    assert len(text.splitlines()) == 2, result
    (found,) = json.loads(brace + rest)["jobs"]
    assert (found["size"], found["ranks"]["waiting"]) == (4, 4)
    assert found["findings"][0].startswith(CYCLE)
    assert KEY not in result.stdout


@pytest.mark.parametrize(("mpi", "what"), [(OPENMPI4, "a message"), (MPICH5, "tag 43")], ids=["openmpi4", "mpich5"])
def test_a_synchronous_send_is_no_receive(mpi, what):
    look_until(f"rank 0 waits for rank 1 to receive {what}, which waits", job(mpi, "ssend", ranks_per_node=1))


def test_names_a_stopped_rank_in_a_line_however_many_wait():
    result = look_until("7 ranks wait for rank 7 on n2, which is stopped", job(OPENMPI4, "stop", ranks_per_node=4))
    assert len(result.stdout.splitlines()) == 2, result


def test_names_a_rank_that_does_not_poll():
    look_until("3 ranks wait for rank 3 on n2, which has not polled weft for", job(MPICH5, "away", "--all-traffic"))


@pytest.mark.parametrize(("mpi", "env"), [(MPICH5, {}), (OPENMPI5, {"OMPI_MCA_pml": "ob1"})], ids=["shm", "ob1"])
def test_says_when_a_wait_is_out_of_sight(mpi, env):
    look_until("waits out of weft's sight", job(mpi, "cycle"), env=env)


@pytest.mark.parametrize("launcher", [HYDRA, MPIRUN4], ids=lambda launcher: launcher.name)
def test_under_a_launcher_there_is_one_answer(launcher):
    inspect = [*launcher.launch((1, 1)), WEFT, "inspect", "--job"]
    result = look_until(CYCLE, job(OPENMPI4, "cycle"), inspect=inspect)
    assert result.stdout.count("4 ranks") == 1, result


def test_root_sees_any_users_job_and_another_user_none():
    if os.geteuid() != 0:
        unavailable("only root can run a job as another user")

    def as_user(uid):
        return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "env", "HOME=/run/weft/tmp"]

    # The checkout may lie in a folder that other users cannot enter.
    weft, program = "/run/weft/prefix/bin/weft", "/run/weft/prefix/troubled_job"
    install = words(["cmake", "--install", BUILD, "--prefix", "/run/weft/prefix"])
    copy = words(["cp", OPENMPI4.compile("troubled_job.c"), program])
    start = words([*as_user(65534), *OPENMPI4.launch(1, 4), weft, "exec", program, "cycle"])
    result = look_until(
        CYCLE,
        ["sh", "-c", f"{install}; {copy}; cd /; {start}"],
        then=f"{weft} inspect --json; ! {words(as_user(65533))} {weft} inspect --job",
        nodes=1,
    )
    processes = json.loads(result.stdout[result.stdout.index("{") :])["processes"]
    assert [(process["uid"], process["status"]) for process in processes] == [(65534, "answered")] * 4
    assert "no job of yours" in result.stderr, result


def test_with_no_job_it_says_so():
    result = run([WEFT, "inspect", "--job"], check=False)
    assert (result.returncode, result.stdout) == (1, ""), result
    assert "has a weft endpoint" in result.stderr
