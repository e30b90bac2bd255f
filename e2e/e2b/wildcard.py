"""An installation under TLS, which E2B's clients find by their domain alone."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from hutch_dev import running

# The world's resolver gives every name under .test this address.
RESOLVER, ADDRESS, DOMAIN, PORT = "203.0.113.53", "203.0.113.10", "previews.test", 9443
# As in docs/tls.md.
REQUEST = "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=hutch-dev -addext basicConstraints=CA:FALSE"


@contextmanager
def under_tls(*more_flags):
    """Yields it, the variables that make clients trust it, and the start of a command that resolves its names."""
    with tempfile.TemporaryDirectory() as directory:
        certificate, key, resolver = (str(Path(directory, name)) for name in ("dev.crt", "dev.key", "resolv.conf"))
        names = f"subjectAltName=IP:{ADDRESS},DNS:*.{DOMAIN}"
        request = [*REQUEST.split(), "-addext", names, "-out", certificate, "-keyout", key]
        subprocess.run(request, check=True, capture_output=True)
        Path(resolver).write_text(f"nameserver {RESOLVER}\n")
        # Only the command sees that file, in a mount namespace of its own.
        resolving = ["unshare", "--mount", "--propagation", "private", "sh", "-c"]
        resolving += ['mount --bind "$0" /etc/resolv.conf && exec "$@"', resolver]
        flags = ["--tls-cert", certificate, "--tls-key", key, "--preview-url", f"https://{DOMAIN}:{PORT}"]
        with running(*flags, *more_flags, listen=f"{ADDRESS}:{PORT}") as dev:
            yield dev, {"SSL_CERT_FILE": certificate, "NODE_EXTRA_CA_CERTS": certificate}, resolving
