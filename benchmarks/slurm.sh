#!/bin/bash
# Runs a sweep through a real one-node Slurm, pre-empts a job, and checks that it is requeued and resumes.
#
#     apt-get install slurmctld slurmd slurm-client munge iproute2
#     benchmarks/slurm.sh          (as root, with the project's Python first on the path)
#
# Everything runs in a network namespace that has only loopback, which also shows that jobs need no network.
set -euo pipefail
cd "$(dirname "$0")/.."
[ "${1:-}" = inside ] || exec unshare --net "benchmarks/slurm.sh" inside
ip link set lo up
ip address add 127.0.0.2/8 dev lo # without a second address, Slurm cannot resolve the first

home=$(mktemp -d)
chmod 755 "$home"
host=$(hostname -s)
daemons=()
trap 'scancel --user root || true; kill "${daemons[@]}"; wait; rm -rf "$home"' EXIT

export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES
END
mkdir "$home/state" "$home/spool"
mungekey --create --keyfile "$home/munge.key"
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
    --pid-file "$home/munge.pid" --seed-file "$home/munge.seed" 2>"$home/munged.log" &
daemons+=($!)
sleep 1
for daemon in slurmctld slurmd; do
    $daemon -D >"$home/$daemon.log" 2>&1 &
    daemons+=($!)
done
until [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ]; do sleep 1; done

python -c "from tests.fixtures.checkpoints import make_checkpoint; make_checkpoint('$home/tiny')" 2>/dev/null
sweep=(model=hf "model.path=$home/tiny" quantization=none,rtn8 dataset=demo dataset.limit=20 seed=0..9
    sampling.max_new_tokens=16 engine.max_rows=1 wandb.mode=disabled)
python launch.py "${sweep[@]}" "out=$home/cluster" hydra/launcher=slurm \
    hydra.launcher.gpus_per_node=null hydra.launcher.cpus_per_task=1 hydra.launcher.mem_gb=1 &
launcher=$!

until grep -qs '"saved": [1-9]' "$home"/cluster/logs/*/0/status.json; do kill -0 $launcher; sleep 0.2; done
job=$(squeue --noheader --format %F | head -n 1)_0
scancel --signal USR2 "$job" # what a job gets when it is pre-empted, or its time runs out
until scontrol show job "$job" | grep -q 'JobState=PENDING'; do kill -0 $launcher; sleep 1; done
echo "requeued $job with $(cat "$home"/cluster/logs/*/0/status.json)"
wait $launcher
scontrol show job "$job" | grep -o 'Restarts=[1-9]'

python launch.py "${sweep[@]}" "out=$home/alone" engine.max_rows=null >/dev/null 2>&1
python - "$home" <<'END'
import sys
from coupled.store.folder import Store

cluster, alone = (Store(f"{sys.argv[1]}/{name}") for name in ("cluster", "alone"))
ours, theirs = ({(s.run, s.question_id): s.text for s in store.samples()} for store in (cluster, alone))
written = cluster.read("samples", ["run"]).num_rows
same = sum(text == theirs[key] for key, text in ours.items())
print(f"{len(ours)} of {len(theirs)} samples, {written} written, {same} with the text of a local sweep")
sys.exit(not len(ours) == len(theirs) == written or same < 0.99 * written)
END
