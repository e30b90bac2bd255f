#!/bin/sh
# Boots this host's systemd as PID 1 of a container, whose files are the host's under an overlay in memory.
# machine.py runs it in new namespaces, with a directory for what has to be on a disk.
set -eu
[ $$ = 1 ] || { echo "Only machine.py runs this." >&2 && exit 2; }
work=$1 root=$1/root
mkdir "$work/layers" "$root" "$work/node"
mount -t tmpfs none "$work/layers"
mkdir "$work/layers/upper" "$work/layers/work"
mount -t overlay -o "lowerdir=/,upperdir=$work/layers/upper,workdir=$work/layers/work" none "$root"
cd "$root"

# The kernel's settings are the host's, but for the network's.
mount -t proc none proc
mount --bind proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net
mount -o remount,bind,ro proc/sys
mount -t sysfs -o ro none sys
mount -t tmpfs -o mode=755 none run
# Sandboxes may mount /proc only while a whole one is mounted.
mkdir -p run/host/proc && mount -t proc none run/host/proc
# In this namespace, the top of each hierarchy is the container's own cgroup.
grep -q ' /sys/fs/cgroup cgroup2 ' /proc/mounts || mount -t tmpfs -o mode=755 none sys/fs/cgroup
grep -E '^[^ ]+ /sys/fs/cgroup[^ ]* cgroup2? ' /proc/mounts | while read -r _ place type options _; do
	mkdir -p ".$place"
	mount -t "$type" -o "$(echo "$options" | sed 's/,release_agent=[^,]*//')" none ".$place"
done
find /sys/fs/cgroup -maxdepth 1 -type l -exec cp -P {} sys/fs/cgroup/ \;

# There is no /dev/kvm.
mount -t tmpfs -o mode=755 none dev
mkdir dev/pts dev/shm dev/net
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/loop-control dev/
mount -t devpts -o newinstance,ptmxmode=666 none dev/pts
ln -s pts/ptmx dev/ptmx
python3 -S -c 'import os, stat
shift = int(open("/sys/module/loop/parameters/max_part").read()).bit_length()
for n in range(8192): os.mknod(f"dev/loop{n}", stat.S_IFBLK | 0o600, os.makedev(7, n << shift))'

# Nothing of the host's own set-up is to start, and no installation of its to show.
rm -rf etc/systemd/system/* lib/systemd/system/*.wants etc/fstab etc/hosts etc/resolv.conf etc/hutch usr/sbin/policy-rc.d
find lib/systemd/system-generators -mindepth 1 ! -name 'postgresql*' -delete
mkdir -p var/lib/hutch
for dir in etc/postgresql var/lib/postgresql var/lib/hutch var/log root tmp var/tmp; do mount -t tmpfs -o "mode=$(stat -c %a $dir)" none $dir; done
ln -s /dev/null etc/systemd/system/systemd-journald-audit.socket
echo '127.0.0.1 localhost machine' >etc/hosts
echo 'nameserver 127.0.0.1' >etc/resolv.conf
echo machine >etc/hostname
# Neither disks nor templates can be on an overlay. Other tests know by its path that a loop device is not theirs.
mkdir -p var/cache/hutch ".$work/node"
mount --bind "$work/node" ".$work/node"
ln -s "$work/node" var/lib/hutch/node
mount --bind /var/cache/hutch var/cache/hutch

pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
exec setpriv --bounding-set -sys_time,-sys_module,-sys_boot,-sys_rawio,-syslog,-audit_control,-audit_read,-wake_alarm \
	env -i container=hutch-test /lib/systemd/systemd --unit=multi-user.target
