#!/usr/bin/env bash
# Run a command beside a throwaway SLURM cluster with two placeholder GPUs. Needs root, and
# Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail

# Its own network, mounts and processes: the cluster reaches nothing, and ends with this script.
if [ $$ != 1 ]; then
    exec unshare --net --mount --pid --fork --mount-proc --kill-child "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # name lookups fail while 127.0.0.1 is the only address

mount -t tmpfs -o mode=755 none /etc/slurm
sed "s/@HOST@/$(hostname -s)/" "$(dirname "$0")/slurm.conf" > /etc/slurm/slurm.conf
(
    cd /etc/slurm
    mkdir spool
    mknod gpu0 c 1 3
    mknod gpu1 c 1 5
    echo "Name=gpu Type=a100-80gb File=$PWD/gpu0" > gres.conf
    echo "Name=gpu Type=v100 File=$PWD/gpu1" >> gres.conf
    mungekey --keyfile "$PWD/munge.key"
    munged --force --key-file "$PWD/munge.key" --socket "$PWD/munge.socket" \
        --pid-file "$PWD/munge.pid" --seed-file "$PWD/munge.seed" --log-file "$PWD/munge.log"
    slurmctld -L "$PWD/slurmctld.log"
    slurmd -L "$PWD/slurmd.log"
)
if ! timeout 60 bash -c 'until sinfo --noheader --states idle | grep -q idle; do sleep 0.5; done'; then
    tail /etc/slurm/*.log >&2
    exit 1
fi
"$@"
exit # keeps bash as process 1, which reaps the daemons' children
