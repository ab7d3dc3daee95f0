"""Read the broker's address once for every Redis client, since their own readings and TLS defaults differ."""

import ssl
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from tracepin.errors import UsageError

SETTING = "broker (or TRACEPIN_BROKER)"
CHECKS = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}


class BrokerAddress(NamedTuple):
    url: str  # without the TLS options
    tls: dict[str, Any]  # as redis-py's keyword arguments; empty for redis://

    @property
    def spelt_out(self) -> str:
        """The address with every TLS option in it. kombu takes one that has none as leave to verify nothing."""
        if not self.tls:
            return self.url
        options = self.tls | {"ssl_cert_reqs": self.tls["ssl_cert_reqs"].name}
        return f"{self.url}{'&' if '?' in self.url else '?'}{urlencode(options)}"


def read_address(broker: str) -> BrokerAddress:
    """Split off the TLS options. The certificate and the host name are verified unless the address says otherwise."""
    url, _, query = broker.partition("?")
    options = dict(parse_qsl(query))
    tls: dict[str, Any] = {name: options.pop(name) for name in list(options) if name.startswith("ssl_")}
    if options:
        url += f"?{urlencode(options)}"
    if not broker.startswith("rediss://"):
        if tls:
            raise UsageError(f"{SETTING} has TLS options, and redis:// does not use TLS; write rediss://")
        return BrokerAddress(url, {})

    check = CHECKS.get(tls.get("ssl_cert_reqs", "required").lower().removeprefix("cert_"))
    if check is None:
        raise UsageError(f"ssl_cert_reqs in {SETTING} must be one of {', '.join(CHECKS)}")
    skips_name = check == ssl.CERT_NONE or tls.get("ssl_check_hostname", "").lower() in ("false", "no", "0")
    _check_files(tls)
    return BrokerAddress(url, tls | {"ssl_cert_reqs": check, "ssl_check_hostname": not skips_name})


def _check_files(tls: dict[str, Any]) -> None:
    """Load the certificates now, since redis-py would report a bad file as a Redis that is down."""
    context, option = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "ssl_ca_certs"
    try:
        if option in tls:
            context.load_verify_locations(tls[option])
        if (option := "ssl_certfile") in tls:
            context.load_cert_chain(tls[option], tls.get("ssl_keyfile"), tls.get("ssl_password", ""))
    except OSError as error:
        raise UsageError(
            f"cannot load {tls[option]}, the {option} of {SETTING} ({error.strerror}); name a PEM file on this machine"
        ) from None


def public_address(broker: str) -> str:
    parts = urlsplit(broker)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
