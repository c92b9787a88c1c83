#!/bin/bash
# A Slurm of two nodes, in a network namespace that has only loopback: slurm.sh FOLDER COMMAND...
# Their names do not resolve.
set -euo pipefail
folder=$1
shift
ip link set lo up
# glibc resolves no IPv4 name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname localhost
mkdir -p "$folder"/{state,first,second}
head -c 128 /dev/urandom >"$folder/key"
chmod 600 "$folder/key"
cat >"$folder/slurm.conf" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MpiDefault=none
GresTypes=gpu
NodeName=first Port=6821 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:1
NodeName=second Port=6822 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES
END
echo "Name=gpu File=/dev/null Flags=nvidia_gpu_env" >"$folder/gres.conf"
export SLURM_CONF=$folder/slurm.conf
trap 'kill $(jobs -p)' EXIT
munged -F -f --key-file="$folder/key" --socket="$folder/munge" --pid-file="$folder/munge.pid" \
  --seed-file="$folder/seed" 2>"$folder/munged.log" &
until [[ -S $folder/munge ]]; do sleep 0.1; done
slurmctld -D 2>"$folder/slurmctld.log" &
for node in first second; do slurmd -D -N $node 2>"$folder/$node.log" & done
until [[ $(sinfo -h -o %t 2>/dev/null) == idle ]]; do sleep 0.3; done
"$@"
