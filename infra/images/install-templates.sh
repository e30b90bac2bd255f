#!/bin/sh
# Installs the node image's built-in templates and guest kernel in the host's cache, unless that has these very ones.
set -eu
installed=/var/cache/hutch/installed.v1
mkdir -p "$installed"
cd /usr/share/hutch/templates
while read -r sum file; do
	[ "$(cat "$installed/$file" 2>/dev/null)" != "$sum" ] || continue
	# Or an import that is cut short would leave the earlier sum beside the later template.
	rm -f "$installed/$file"
	hutch template import "$file" </dev/null
	echo "$sum" >"$installed/$file"
done <SHA256SUMS
