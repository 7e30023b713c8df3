#!/usr/bin/env bash
# hosts.sh N COMMAND...
#
# Runs COMMAND where mpirun can reach the hosts n1 to nN: network namespaces on one bridge, each with its own host
# name and /dev/shm. They are made inside a private namespace, so they see no other network and end with the command.
# It needs iproute2, and root or user namespaces.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

case $1 in
  enter) # as mpirun's launch agent: enter HOST SHELL-COMMAND...
    # shellcheck disable=SC2016
    exec ip netns exec "$2" unshare --uts --mount \
      sh -c 'hostname "$0" && mount -t tmpfs tmpfs /dev/shm && exec sh -c "$*"' "${@:2}"
    ;;
  inside)
    mount -t tmpfs tmpfs /run
    # A name keeps this network alive while any host is. If it ended with the launcher, as no real node's does, a
    # daemon that was calling a killed launcher would get no refusal, and wait for minutes.
    ip netns attach launcher $$
    ip link set lo up
    ip link add bridge type bridge
    ip address add 10.77.0.254/24 dev bridge
    ip link set bridge up
    for ((i = 1; i <= $2; i++)); do
      ip netns add "n$i"
      ip link add "to-n$i" type veth peer name eth0 netns "n$i"
      ip link set "to-n$i" master bridge up
      ip -n "n$i" address add "10.77.0.$i/24" dev eth0
      ip -n "n$i" link set eth0 up
      ip -n "n$i" link set lo up
    done
    # Open MPI splits the agent's path at spaces, and does not quote that of its daemon.
    ln -s "$(realpath "$0")" /run/agent
    ln -s "$(realpath "$(dirname "$0")/../../.deps/build/bin/prted")" /run/prted
    export PRTE_MCA_plm_ssh_agent='/run/agent enter' PRTE_MCA_plm_ssh_no_tree_spawn=1 PRTE_MCA_prte_launch_agent=/run/prted
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm,tcp
    exec "${@:3}"
    ;;
  *)
    user=()
    if [[ $EUID -ne 0 ]]; then user=(--user --map-root-user); fi
    exec unshare "${user[@]}" --net --mount "$0" inside "$@"
    ;;
esac
