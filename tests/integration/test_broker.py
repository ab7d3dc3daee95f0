"""What is said of a real Redis that cannot be trusted or used."""

import asyncio
import shutil

import pytest

from tests.support.servers import RedisServer, wait_for
from tracepin.cluster import queues
from tracepin.errors import OperationalError, UsageError
from tracepin_workers.ratelimit.schedule import Booking, RedisSchedule, ScheduleDown


def book(url):
    async def once():
        schedule = RedisSchedule(url)
        try:
            await schedule.book("main", Booking())
        finally:
            await schedule.close()

    asyncio.run(once())


def use_kombu(url):
    with queues.celery_app(url).connection() as connection:
        connection.ensure_connection(max_retries=0)


def use_backend(url):
    queues.celery_app(url).backend.client.ping()


@pytest.mark.parametrize("use", [queues.connect, book, use_kombu, use_backend])
def test_every_client_verifies_the_certificate_and_the_host_name(tls_broker, use):
    plain = tls_broker.url.partition("?")[0]
    misnamed = tls_broker.url.replace("127.0.0.1", "localhost")
    for url, said in ((plain, "not trusted.*ssl_ca_certs"), (misnamed, "for another host")):
        with pytest.raises((OperationalError, ScheduleDown), match=said), queues.explained(url):
            use(url)
    for url in (tls_broker.url, f"{plain}?ssl_cert_reqs=CERT_NONE", f"{misnamed}&ssl_check_hostname=false"):
        use(url)


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("rediss://127.0.0.1:1?ssl_ca_certs=/no/ca.pem", "cannot load /no/ca.pem"),
        (f"rediss://127.0.0.1:1?ssl_certfile={__file__}", "name a PEM file"),
        ("rediss://127.0.0.1:1?ssl_cert_reqs=maybe", "one of required"),
        ("rediss://127.0.0.1:1?ssl_ca=ca.pem", "known options"),
        ("redis://127.0.0.1:1?ssl_ca_certs=ca.pem", "write rediss://"),
    ],
)
def test_bad_tls_options_are_refused_before_connecting(address, said):
    with pytest.raises(UsageError, match=said):
        queues.connect(address)


def test_the_settings_that_flower_shows_hold_no_password(caplog):
    app = queues.celery_app("rediss://app:hunter2@127.0.0.1:1/0?ssl_password=hunter2")
    assert "hunter2" not in str(app.conf.table())
    assert "insecure" not in caplog.text


def test_each_refusal_is_named_with_its_remedy_and_without_the_password(tmp_path):
    (folder := tmp_path / "redis").mkdir()
    server = RedisServer(folder)
    server.start()
    shutil.copy(server.ca, tmp_path)
    admin, url = server.client, f"rediss://app:hunter2@127.0.0.1:{server.port}/0?ssl_ca_certs={tmp_path}/ca.pem"

    def allow(rules):
        admin.execute_command("ACL", "SETUSER", "app", "reset", "on", ">hunter2", *rules.split())

    def assert_says(words, address=url):
        with pytest.raises(OperationalError, match=words) as raised:
            queues.connect(address)
        assert "hunter2" not in str(raised.value)

    try:
        assert_says("does not accept the user and password")
        assert_says("rediss:// for TLS", f"redis://127.0.0.1:{server.port}")
        for rules in ("~* +@all", "~tracepin:* &* +@all", "~* &* +@all -@write", "~* &* +@all -@scripting"):
            allow(rules)
            assert_says("ACL forbids")
        allow("~* &* +@all -@admin")
        queues.connect(url).close()

        for setting, bad, words in (("maxmemory", 1, "out of memory"), ("min-replicas-to-write", 1, "few replicas")):
            admin.config_set(setting, bad)
            assert_says(words)
            with pytest.raises(ScheduleDown, match=words):
                book(url)
            queues.celery_app(url).backend.mark_as_done("task", "Celery must get to acknowledge it.")
            admin.config_set(setting, 0)

        shutil.rmtree(folder)
        admin.config_set("save", "3600 1")
        admin.bgsave()
        wait_for(lambda: admin.info("persistence")["rdb_last_bgsave_status"] == "err", "the save to fail")
        assert_says("cannot save to its disk")
    finally:
        server.kill()
