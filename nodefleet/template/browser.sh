#!/bin/sh
# Follows customize.sh for the browser template.
root=$1

cat >"$root/usr/local/bin/start-browser" <<'END'
#!/bin/sh
# Runs Chromium with any flags that it is given, and again whenever a client closes it or it crashes.
set -e
cas=$HOME/.pki/nssdb
mkdir -p "$cas"
[ -e "$cas/cert9.db" ] || certutil -N --empty-password -d "sql:$cas"
while :; do
	# Chromium's own sandbox needs user namespaces, which not every runtime gives. Hutch reads no request inside QUIC.
	chromium-headless-shell --no-sandbox --disable-quic --disable-gpu --window-size=1280,720 --log-level=3 \
		--remote-debugging-port=9222 --user-data-dir="$HOME/.browser" "$@" about:blank || true
	sleep 1
done
END

cat >"$root/usr/local/bin/trust-in-browser" <<'END'
#!/bin/sh
# Chromium reads no file of CAs, only NSS's database, which can change while it runs.
set -e
cas=$HOME/.pki/nssdb
[ -e "$cas/cert9.db" ] || exit 0
pem=
while read -r line; do
	pem="$pem$line
"
	[ "$line" = "-----END CERTIFICATE-----" ] || continue
	printf %s "$pem" | certutil -A -a -t C,, -d "sql:$cas" -n "hutch $(printf %s "$pem" | sha256sum | cut -c-16)"
	pem=
done </usr/local/share/ca-certificates/hutch.crt
END
chmod 755 "$root/usr/local/bin/start-browser" "$root/usr/local/bin/trust-in-browser"
