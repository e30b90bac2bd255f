#!/bin/sh
# Finishes a built-in template. mmdebstrap runs this on the host, with the new tree as $1.
set -eu
root=$1

chroot "$root" useradd --create-home --uid 1000 --shell /bin/bash user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
chmod 440 "$root/etc/sudoers.d/user"

# A sandbox is disposable, so pip may install without a virtual environment.
printf '[global]\nbreak-system-packages = true\n' >"$root/etc/pip.conf"

chroot "$root" dpkg-query --show >"$root/../packages.txt"
