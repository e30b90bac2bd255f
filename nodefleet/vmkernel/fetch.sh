#!/bin/sh
# Unpacks the kernel that the metapackage $1 stands for. mmdebstrap runs this on the host, with its tree as $2,
# and apt checks the download against Debian's signed index.
set -eu
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
cd "$2/.."

package=$(apt-cache depends "$1" | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p' | head -n 1)
[ -n "$package" ] || { echo "E: the mirror has no $1, which is in bookworm-security" >&2; exit 1; }
apt-get -o APT::Sandbox::User=root download "$package"
mv "$package"_*.deb kernel.deb
# shellcheck disable=SC2016 # These are dpkg's.
dpkg-deb --show --showformat '${Package} ${Version}' kernel.deb >package.txt
dpkg-deb --extract kernel.deb unpacked
