#!/busybox sh
# shellcheck shell=sh
# Init of the lab's host. It puts the real host's files, read-only, at the root, with disks of its own where Hutch
# writes, and runs /job there.
set -e
/busybox mkdir -p /bin /dev /host
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
# As systemd mounts it.
mount -t cgroup2 -o nsdelegate,memory_recursiveprot cgroup2 /host/sys/fs/cgroup
mount -t securityfs security /host/sys/kernel/security
mount -t devtmpfs dev /host/dev
mkdir -p /dev/pts /dev/shm
ln -s /proc/self/fd /dev/fd
mount -t devpts -o ptmxmode=666 devpts /host/dev/pts
for dir in dev/shm run tmp; do mount -t tmpfs tmpfs "/host/$dir"; done
mount -t ext4 -o noatime /dev/vda /host/var/cache/hutch
mount -t xfs -o noatime /dev/vdb /host/var/tmp
chmod 1777 /host/var/tmp
mkdir /from
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000 work /from
cp -a /from /host/var/tmp/job
cp /job /busybox /host/run/
hostname lab
ip link set lo up
chroot /host /run/busybox sh -c 'while echo; do /run/busybox sleep 30; done' >/dev/ttyS2 &
# shellcheck disable=SC2016 # Expanded there.
exec switch_root /host /run/busybox sh -c 'exec 3>/dev/hvc0; stty -opost <&3; /bin/sh /run/job </dev/null >&3 2>&1 3>&-; echo "$?" >/dev/ttyS1; /run/busybox reboot -f'
