#!/bin/sh
# Follows python-setup.sh: adds the packages and the kernels to the copy of base at $1.
set -eu
root=$1
kernels=$root/../files/kernels

# As mmdebstrap installs its own: the host's apt fetches and checks, and the tree's dpkg unpacks.
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get --yes --no-install-recommends \
	-o DPkg::Chroot-Directory="$root" -o DPkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=0 install \
	python3-numpy libopenblas0-pthread python3-pandas python3-matplotlib python3-pil \
	python3-ipykernel python3-jupyter-client node-typescript node-acorn

install -m 755 "$kernels/client.py" "$root/usr/local/bin/hutch-code"
install -m 644 -D -t "$root/usr/lib/python3/dist-packages/hutch_code" "$kernels"/hutch_code/*
chroot "$root" python3 -m compileall -q /usr/lib/python3/dist-packages/hutch_code
# A template that is built on this one may have another user.
mkdir "$root/var/lib/hutch-code"
echo '{"version": 1, "contexts": []}' >"$root/var/lib/hutch-code/contexts.json"
chmod 666 "$root/var/lib/hutch-code/contexts.json"

sed -i '/^backend *:/d' "$root/etc/matplotlibrc"
chroot "$root" setpriv --reuid user --regid user --clear-groups --reset-env python3 -c 'import matplotlib.font_manager'

# Debian's pandas and matplotlib break if a package brings a newer numpy. No virtual environment reads /usr/pip.conf.
chroot "$root" python3 -c 'import numpy; print(f"numpy=={numpy.__version__}")' >"$root/etc/pip-constraints.txt"
printf '[install]\nconstraint = /etc/pip-constraints.txt\n' >"$root/usr/pip.conf"

chroot "$root" dpkg-query --show >"$root/../packages.txt"
