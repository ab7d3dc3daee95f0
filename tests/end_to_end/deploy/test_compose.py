import base64
import json
import os
import shutil
import subprocess

import pytest
import redis
import yaml

from tests.end_to_end.deploy.containers import (
    CHECKOUT,
    Container,
    assert_gives_a_verdict,
    assert_takes_traces,
    get,
    through_entrypoint,
)
from tests.support.project import INHERITED, KEY
from tests.support.servers import program, wait_for

PASSWORDS = {
    "POSTGRES_PASSWORD": "forpostgres",
    "REDIS_PASSWORD": "forredis",
    "FLOWER_PASSWORD": "forflower",
    "TRACEPIN_INGEST_TOKEN": "foringest",
}
OURS = ("scheduler", "worker", "server", "flower")


def compose_config(folder, **filled):
    """In a copy, with the example filled in, so that a developer's own .env plays no part."""
    shutil.copy(CHECKOUT / "docker-compose.yml", folder)
    lines = (CHECKOUT / ".env.example").read_text().splitlines()
    (folder / ".env").write_text("".join(f"{line}{filled.get(line.removesuffix('='), '')}\n" for line in lines))
    env = {name: os.environ[name] for name in INHERITED if name in os.environ}
    argv = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)


def render(folder):
    ended = compose_config(folder, **PASSWORDS, OPENAI_API_KEY=KEY, TRACEPIN_REDACTION_SECRET="forredaction")
    assert (ended.returncode, ended.stderr) == (0, "")
    return json.loads(ended.stdout)["services"]


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return render(tmp_path_factory.mktemp("compose"))


@pytest.mark.parametrize("missing", PASSWORDS)
def test_no_password_has_a_default(tmp_path, missing):
    ended = compose_config(tmp_path, **PASSWORDS | {missing: ""})
    assert ended.returncode != 0
    assert missing in ended.stderr
    assert "set it in .env" in ended.stderr


def test_only_redis_flower_and_the_server_are_published_and_only_on_loopback(services):
    published = {(name, port.get("host_ip")) for name, service in services.items() for port in service.get("ports", [])}
    assert published == {("redis", "127.0.0.1"), ("flower", "127.0.0.1"), ("server", "127.0.0.1")}
    assert not any("network_mode" in service for service in services.values())


def test_each_secret_reaches_only_the_services_that_use_it(services):
    def holders(secret):
        return {name for name, service in services.items() if secret in json.dumps(service)}

    assert holders(KEY) == {"worker"}
    assert holders("forredaction") == {"scheduler", "worker", "server"}
    assert holders("foringest") == {"server"}
    assert holders(PASSWORDS["FLOWER_PASSWORD"]) == {"flower"}
    assert holders(PASSWORDS["POSTGRES_PASSWORD"]) == {"postgres", "scheduler", "worker", "server"}
    assert holders(PASSWORDS["REDIS_PASSWORD"]) == {"redis", *OURS} - {"server"}


def test_every_client_of_an_external_broker_can_read_its_ca(tmp_path):
    broker = "rediss://:word@redis.example.com:6380/0?ssl_ca_certs=/etc/tracepin/ca.pem"
    services = json.loads(compose_config(tmp_path, **PASSWORDS, TRACEPIN_EXTERNAL_BROKER=broker).stdout)["services"]
    for name in ("scheduler", "worker", "flower"):
        assert services[name]["environment"]["TRACEPIN_BROKER"] == broker
        assert [volume["target"] for volume in services[name]["volumes"]] == ["/etc/tracepin"]


def test_clients_log_in_as_the_user_that_postgres_creates(services):
    server = services["postgres"]["environment"]
    address = f"postgresql://{server['POSTGRES_USER']}@postgres:5432/{server['POSTGRES_DB']}"
    for client in (services[name]["environment"] for name in ("scheduler", "worker")):
        assert (client["TRACEPIN_DATABASE"], client["PGPASSWORD"]) == (address, server["POSTGRES_PASSWORD"])


def test_both_servers_keep_their_data_in_volumes(services):
    for name, folder in (("postgres", "/var/lib/postgresql/data"), ("redis", "/data")):
        assert [(each["type"], each["target"]) for each in services[name]["volumes"]] == [("volume", folder)]


@pytest.mark.parametrize("name", OURS)
def test_our_services_are_confined_and_wait_for_healthy_servers(services, name):
    service = services[name]
    assert service["read_only"]
    assert service["cap_drop"] == ["ALL"]
    assert service["security_opt"] == ["no-new-privileges:true"]
    assert "user" not in service
    assert all(volume["read_only"] for volume in service.get("volumes", []))
    assert {each["condition"] for each in service["depends_on"].values()} == {"service_healthy"}


def test_the_rendered_services_turn_healthy_and_give_a_verdict(project, postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    services = render(folder)
    config = yaml.safe_load((CHECKOUT / "compose/tracepin.yaml").read_text())
    config["providers"]["openai"]["base_url"] = project.provider.base_url
    config |= {"judge": {"model": "judge"}, "policy": project.config["policy"]}
    (folder / "compose").mkdir()
    (folder / "compose/tracepin.yaml").write_text(yaml.safe_dump(config))

    def is_healthy(name):
        kind, *argv = services[name]["healthcheck"]["test"]
        return containers[name].start(["sh", "-c", *argv] if kind == "CMD-SHELL" else argv).process.wait() == 0

    containers = {
        "postgres": Container(project, "postgres", {}),
        "redis": Container(project, "redis", services["redis"]["environment"], ports=[6379]),
    }
    containers["postgres"].ports[5432] = postgres.port
    containers["postgres"].env["PATH"] += os.pathsep + program("postgres").removesuffix("postgres")
    redis_port = containers["redis"].ports[6379]
    addresses = {
        "redis:6379": f"127.0.0.1:{redis_port}",
        "postgres:5432/tracepin": postgres.new_database().partition("@")[2],
    }
    for name in OURS:
        service, env = services[name], services[name]["environment"]
        for inside, here in addresses.items():
            env = {variable: value.replace(f"@{inside}", f"@{here}") for variable, value in env.items()}
        assert all("@127.0.0.1:" in value for value in env.values() if "://" in value)
        containers[name] = Container(
            project,
            name,
            env,
            ports=[service["command"][-1]],
            mounts={volume["target"]: volume["source"] for volume in service.get("volumes", [])},
            working_dir=service.get("working_dir"),
        )
    assert not any(is_healthy(name) for name in ("redis", *OURS))

    containers["redis"].start(services["redis"]["command"])
    wait_for(lambda: is_healthy("redis") and is_healthy("postgres"), "healthy servers")
    started = {name: containers[name].start(through_entrypoint(services[name]["command"])) for name in OURS}
    for name, command in started.items():
        wait_for(lambda name=name, command=command: command.process.poll() is not None or is_healthy(name), name)
        assert command.process.poll() is None, command.output

    broker_url = f"redis://:{PASSWORDS['REDIS_PASSWORD']}@127.0.0.1:{redis_port}/0"
    assert_gives_a_verdict(project, containers["scheduler"], broker_url, "hasty")

    assert_takes_traces(containers["server"].ports[4318], "foringest")
    with redis.Redis.from_url(broker_url) as client:
        assert client.config_get("maxmemory-policy", "appendonly") == {
            "maxmemory-policy": "noeviction",
            "appendonly": "yes",
        }
    with redis.Redis("127.0.0.1", redis_port) as client, pytest.raises(redis.AuthenticationError):
        client.ping()
    login = base64.b64encode(f"tracepin:{PASSWORDS['FLOWER_PASSWORD']}".encode()).decode()
    flower_port = containers["flower"].ports[5555]
    assert get(flower_port, "/api/tasks")[0] == 401
    assert "tracepin.run_shard" in get(flower_port, "/api/tasks", {"Authorization": f"Basic {login}"})[1]
    # In a container these folders are read-only.
    assert [path.name for path in (folder / "compose").iterdir()] == ["tracepin.yaml"]
    assert not [path for name in OURS for path in containers[name].home.iterdir()]
