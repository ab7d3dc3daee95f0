"""Say what an error from Redis means, and what to do about it."""

import re

# Errors are told apart by their text, since kombu and Lua scripts keep only that. The first match counts.
DIAGNOSES = {
    r"maxmemory": "Redis is out of memory; raise its maxmemory, or free some",
    r"read.only replica|master -> replica|MASTERDOWN|link with MASTER": (
        "Redis is a read-only replica; give the primary's address, or wait for the failover to end"
    ),
    r"MISCONF": "Redis cannot save to its disk, so it refuses writes; free or repair the disk that its log names",
    r"NOREPLICAS": "Redis has too few replicas to take writes; bring them back, or lower min-replicas-to-write",
    r"NOPERM|no permissions": "Redis's ACL forbids this; give the user `~* &* +@all -@admin`",
    r"AuthenticationError|WRONGPASS|NOAUTH|invalid username-password|Authentication required": (
        "Redis does not accept the user and password; correct them in the broker setting or TRACEPIN_BROKER"
    ),
    r"max number of clients": "Redis has too many clients; raise its maxclients",
    r"(Hostname|IP address) mismatch": "its certificate is for another host; use a name that the certificate lists",
    r"certificate (has expired|is not yet valid)": "its certificate is out of date; renew it, or set this clock",
    r"CERTIFICATE_VERIFY_FAILED": (
        "its certificate is not trusted; for a private CA, end the address with ?ssl_ca_certs=/path/to/ca.pem"
    ),
    r"certificate required|alert unknown ca|EOF occurred": (
        "Redis cut the connection; if it wants a client certificate, add ssl_certfile and ssl_keyfile to the address"
    ),
    r"Timeout connecting|WRONG_VERSION_NUMBER|reset by peer|closed by server": (
        "check that Redis is up, and that the broker setting or TRACEPIN_BROKER has rediss:// for TLS, or else redis://"
    ),
}
OTHERWISE = "check that Redis is up, and the broker setting or TRACEPIN_BROKER"


def diagnose(error: BaseException) -> str:
    """Give Redis's own words in brackets, and then their meaning and the remedy."""
    said = str(error).rpartition("of pipeline caused error: ")[2]  # What comes before quotes the command's data.
    text = f"{type(error).__name__} {said}"
    meaning = next((each for pattern, each in DIAGNOSES.items() if re.search(pattern, text)), OTHERWISE)
    return f"({said}); {meaning}"
