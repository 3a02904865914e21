"""play_launcher.py RANKS RANKS_PER_NODE COMMAND...

Starts COMMAND as rank 0 of a job of any size, and serves it PMI-1. Every other rank seems to have said just what rank 0
said, but for the host's name. What rank 0 said goes to standard error, in hex.
"""

import os
import socket
import subprocess
import sys

if "WEFT_NSH" not in os.environ:
    sys.exit("play_launcher.py renames the host, so it runs only inside tools/cluster")

ranks, ranks_per_node = map(int, sys.argv[1:3])
socket.sethostname("node0000")
ours, theirs = socket.socketpair()
place = {"PMI_FD": str(theirs.fileno()), "PMI_RANK": "0", "PMI_SIZE": str(ranks)}
rank_0 = subprocess.Popen(sys.argv[3:], env=os.environ | place, pass_fds=[theirs.fileno()])
theirs.close()

said = {}
stream = ours.makefile("rw")
for line in stream:
    request = dict(field.split("=", 1) for field in line.split())
    reply = "kvsname=job appnum=0 size=-1"
    if request["cmd"] in ("put", "get"):
        _, meeting, owner, chunk = request["key"].split("-")
        if request["cmd"] == "put":
            said[meeting, chunk] = request["value"]
            print("said", request["value"][1:], file=sys.stderr)
        host = f"node{int(owner) // ranks_per_node:04}".encode()
        reply = "value=" + said[meeting, chunk].replace(b"node0000".hex(), host.hex())
    stream.write(f"cmd=reply rc=0 {reply}\n")
    stream.flush()
sys.exit(rank_0.wait(timeout=60))
