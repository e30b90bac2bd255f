#!/bin/sh
# Follows customize.sh for the docker template.
root=$1

chroot "$root" usermod --append --groups docker user

# Below work, containers share the memory that the sandbox's commands have.
mkdir -p "$root/etc/docker"
echo '{"exec-opts": ["native.cgroupdriver=cgroupfs"], "cgroup-parent": "/work/docker"}' >"$root/etc/docker/daemon.json"

cat >"$root/usr/local/sbin/start-dockerd" <<'END'
#!/bin/sh
# /run is on the disk, so a sandbox that restarts finds the last daemon's files there.
rm -rf /run/docker /run/docker.pid /run/docker.sock /run/containerd
exec dockerd
END
chmod 755 "$root/usr/local/sbin/start-dockerd"
