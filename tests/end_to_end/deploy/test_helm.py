import base64
import json
import re
import signal
import subprocess
from copy import deepcopy
from urllib.parse import urlsplit

import kubernetes_validate
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.end_to_end.deploy.containers import (
    CHECKOUT,
    Container,
    assert_gives_a_verdict,
    assert_takes_traces,
    get,
    instructions,
    through_entrypoint,
)
from tests.support.project import KEY
from tests.support.servers import program, wait_for
from tracepin.config.project import Config

CHART = CHECKOUT / "helm"
OLDEST_KUBERNETES, NEWEST_KUBERNETES = "1.27", "1.37"
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
API_KEY = {"existingSecret": "keys", "key": "desk"}
OPTIONAL_PARTS = {
    "server": {"enabled": True, "token": {"existingSecret": "tracepin"}, "viewToken": {"existingSecret": "tracepin"}},
    "flower": {"enabled": True, "basicAuth": {"existingSecret": "tracepin"}},
    "worker": {"autoscaling": {"enabled": True}},
}
EVERYTHING = OPTIONAL_PARTS | {
    "image": {"tag": "2", "pullSecrets": ["pull"]},
    "files": {"prompt.txt": "Be brief."},
    "extraEnv": [{"name": "SSL_CERT_FILE", "value": "/ca/bundle.pem"}],
    "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    "podAnnotations": {"prometheus.io/scrape": "true"},
    "nodeSelector": {"pool": "batch"},
    "tolerations": [{"key": "batch", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {}},
}


def listed(name, **config):
    return {"name": name, "apiKey": API_KEY, "config": {"base_url": "http://llm.example.com/v1"} | config}


def helm(*words, values):
    """On top of the example's values."""
    argv = [program("helm"), *words, CHART, "--values", CHART / "values.example.yaml", "--values", "-"]
    return subprocess.run(argv, input=yaml.safe_dump(values), capture_output=True, text=True)


def render(values, release="tracepin"):
    ended = helm("template", release, "--namespace", "gate", values=values)
    assert ended.returncode == 0, ended.stderr
    return list(filter(None, yaml.safe_load_all(ended.stdout)))


def of_kind(objects, *kinds):
    return {each["metadata"]["name"].removeprefix("tracepin-"): each for each in objects if each["kind"] in kinds}


def pods(objects):
    return {name: each["spec"]["template"] for name, each in of_kind(objects, "Deployment", "Job").items()}


def container_of(pod):
    [container] = pod["spec"]["containers"]
    return container


def config_files(objects):
    return of_kind(objects, "ConfigMap")["config"]["data"]


def validate(manifest, version=NEWEST_KUBERNETES):
    kubernetes_validate.validate(manifest, version, strict=True)


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["example", "everything"])
def test_the_chart_passes_lint(values):
    ended = helm("lint", "--strict", values=values)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.mark.parametrize("version", [OLDEST_KUBERNETES, NEWEST_KUBERNETES])
def test_every_built_in_object_fits_the_kubernetes_schemas(everything, version):
    assert {each["kind"] for each in everything} == {"ConfigMap", "Deployment", "Job", "Service", "ScaledObject"}
    for manifest in [*render({}), *everything]:
        if manifest["kind"] != "ScaledObject":  # KEDA's own kind
            validate(manifest, version)


@pytest.mark.parametrize("fault", [{"livenesProbe": {}}, {"ports": [{"containerPort": "metrics"}]}])
def test_validation_notices_a_misspelt_field_and_a_wrong_type(everything, fault):
    deployment = deepcopy(of_kind(everything, "Deployment")["scheduler"])
    container_of(deployment["spec"]["template"]).update(fault)
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(deployment)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"wroker": {}}, "wroker"),
        ({"image": {"repository": ""}}, "repository"),
        ({"database": {"existingSecret": ""}}, "existingSecret"),
        ({"broker": {"url": "redis://:password@redis"}}, "url"),
        ({"config": {"database": "postgresql://user:password@host/db"}}, "database"),
        ({"files": {"tracepin.yaml": ""}}, "files"),
        ({"flower": {"enabled": True}}, "basicAuth"),
        ({"server": {"enabled": True}}, "token"),
        ({"providers": []}, "providers"),
        ({"providers": [{"name": "openai"}]}, "apiKey"),
        ({"providers": [{"name": "openai", "apiKey": KEY}]}, "apiKey"),
        ({"providers": [{"name": "claude", "apiKey": API_KEY, "config": {}}]}, "base_url"),
        ({"providers": [listed("Not_DNS")]}, "name"),
        ({"providers": [listed("main")] * 2}, "main is listed twice"),
        ({"worker": {"replicas": -1}}, "replicas"),
        ({"worker": {"autoscaling": {"enabled": True, "minReplicas": 9}}}, "minReplicas is above"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    ended = helm("template", values=values)
    assert ended.returncode != 0
    assert named in ended.stderr


def test_flower_and_autoscaling_are_off_until_asked_for():
    objects = render({})
    assert set(pods(objects)) == {"migration", "scheduler", "worker-openai", "worker-local"}
    assert not of_kind(objects, "ScaledObject")


def test_every_pod_meets_the_restricted_standard(everything):
    user, group = map(int, instructions("USER")[-1].split(":"))
    for pod in pods(everything).values():
        spec, container = pod["spec"], container_of(pod)
        assert spec["securityContext"] == {
            "runAsNonRoot": True,
            "runAsUser": user,
            "runAsGroup": group,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert not {"hostNetwork", "hostPID", "hostIPC", "initContainers"} & set(spec)
        assert not any("hostPort" in port for port in container.get("ports", []))
        assert all(set(volume) <= {"name", "emptyDir", "configMap"} for volume in spec["volumes"])
        assert spec["automountServiceAccountToken"] is False
        assert spec["enableServiceLinks"] is False
        assert {"cpu", "memory"} <= set(container["resources"]["requests"])
        assert "memory" in container["resources"]["limits"]


def test_each_secret_reaches_only_the_pods_that_use_it(everything):
    held = {
        name: {each["valueFrom"]["secretKeyRef"]["key"] for each in container_of(pod)["env"] if "valueFrom" in each}
        for name, pod in pods(everything).items()
    }
    assert held == {
        "migration": {"database-url"},
        "scheduler": {"database-url", "broker-url"},
        "worker-openai": {"database-url", "broker-url", "openai-key"},
        "worker-local": {"database-url", "broker-url", "openai-key"},
        "flower": {"broker-url", "flower-auth"},
        "server": {"database-url", "ingest-token", "view-token"},
    }


def test_every_selector_picks_its_own_pods_and_no_service_leaves_the_cluster(everything):
    def picked(selector):
        return [name for name, pod in pods(everything).items() if selector.items() <= pod["metadata"]["labels"].items()]

    for name, deployment in of_kind(everything, "Deployment").items():
        assert picked(deployment["spec"]["selector"]["matchLabels"]) == [name]
    for name, service in of_kind(everything, "Service").items():
        assert (picked(service["spec"]["selector"]), service["spec"]["type"]) == ([name], "ClusterIP")


def test_the_migration_hook_needs_nothing_that_the_release_has_yet_to_create():
    job = of_kind(render({}), "Job")["migration"]
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"
    assert "configMap" not in json.dumps(job)
    assert "serviceAccountName" not in job["spec"]["template"]["spec"]


def test_the_config_arrives_as_written_with_the_first_provider_as_default():
    providers = [listed(name, tpm=30_000_000) for name in ("zeta", "no", "4")]
    settings = {"policy": {"signals": {"latency": "off"}}, "baseline": {"parameters": {"seed": 12345678, "stop": None}}}
    prompt = '  Say {{ hello }}: "é"\n\n'
    files = config_files(render({"providers": providers, "config": settings, "files": {"prompt.txt": prompt}}))
    given = yaml.safe_load(files["tracepin.yaml"])
    assert list(Config.model_validate(given).providers) == ["zeta", "no", "4"]
    assert given["providers"]["no"] == providers[1]["config"] | {"api_key_env": "API_KEY_NO"}
    assert settings.items() <= given.items()
    assert files["prompt.txt"] == prompt


def test_pods_are_replaced_when_their_config_or_its_files_change():
    def checksums(values):
        rendered = pods(render(values))
        return [rendered[name]["metadata"]["annotations"]["checksum/config"] for name in ("scheduler", "worker-local")]

    before = checksums({})
    assert checksums({"worker": {"replicas": 3}}) == before
    for change in ({"config": {"budget": {"max_cost": 1}}}, {"files": {"prompt.txt": "Be brief."}}):
        assert not set(checksums(change)) & set(before)


def test_a_provider_overrides_the_worker_settings_for_itself_alone():
    fixed = {"replicas": 0, "autoscaling": {"enabled": False}}
    providers = [listed("fixed") | {"worker": fixed}, listed("scaled")]
    objects = render(OPTIONAL_PARTS | {"providers": providers})
    deployments = of_kind(objects, "Deployment")
    assert deployments["worker-fixed"]["spec"]["replicas"] == 0
    assert "replicas" not in deployments["worker-scaled"]["spec"]  # or each upgrade would undo the autoscaler's work
    [scaler] = of_kind(objects, "ScaledObject").values()
    assert scaler["spec"]["scaleTargetRef"] == {"name": "tracepin-worker-scaled"}


def test_long_release_names_give_names_that_fit_and_differ():
    values = OPTIONAL_PARTS | {"providers": [listed("p" * 20)]}
    one, other = ({each["metadata"]["name"] for each in render(values, "r" * 52 + end)} for end in "ab")
    assert not one & other
    assert max(len(f"keda-hpa-{name}") for name in one) <= 63


def as_container(project, name, pod, objects, secrets):
    container, mounts = container_of(pod), {}
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for mount in container["volumeMounts"]:
        if source := volumes[mount["name"]].get("configMap"):
            [config_map] = [each for each in objects if each["metadata"]["name"] == source["name"]]
            folder = mounts[mount["mountPath"]] = project.folder / f"{name}-{mount['name']}"
            folder.mkdir()
            for file, text in config_map["data"].items():
                (folder / file).write_text(text)

    def value(variable):
        reference = variable.get("valueFrom", {}).get("secretKeyRef")
        return secrets[reference["name"]][reference["key"]] if reference else variable["value"]

    env = {variable["name"]: value(variable) for variable in container["env"]}
    ports = [port["containerPort"] for port in container.get("ports", [])]
    return Container(project, name, env, ports=ports, mounts=mounts, working_dir=container.get("workingDir"))


def test_the_rendered_pods_pass_their_probes_and_give_a_verdict(project, tls_broker, postgres):
    providers = [listed(name, base_url=project.provider.base_url) for name in ("main", "a-second")]
    config = {"judge": {"model": "main:judge"}, "policy": project.config["policy"]}
    private_ca = {
        "extraVolumes": [{"name": "ca", "configMap": {"name": "redis-ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/etc/redis-ca"}],
    }
    objects = render(OPTIONAL_PARTS | private_ca | {"providers": providers, "config": config})
    objects.append(
        {"kind": "ConfigMap", "metadata": {"name": "redis-ca"}, "data": {"ca.pem": tls_broker.ca.read_text()}}
    )
    secrets = {
        "tracepin": {
            "database-url": postgres.new_database(),
            "broker-url": tls_broker.url.replace(str(tls_broker.ca), "/etc/redis-ca/ca.pem"),
            "flower-auth": "user:word",
            "ingest-token": "foringest",
            "view-token": "forview",
        },
        "keys": {"desk": KEY},
    }
    specs = {name: container_of(pod) for name, pod in pods(objects).items()}
    containers = {name: as_container(project, name, pod, objects, secrets) for name, pod in pods(objects).items()}

    def start(name):
        assert "0.0.0.0" in specs[name]["args"] or name == "migration"  # probes come to the pod's own address
        return containers[name].start(through_entrypoint(specs[name]["args"]))

    def port_of(name, port_name):
        [number] = [port["containerPort"] for port in specs[name]["ports"] if port["name"] == port_name]
        return containers[name].ports[number]

    def passes_probes(name):
        assert started[name].process.poll() is None, started[name].output
        requests = [specs[name][probe]["httpGet"] for probe in PROBES]
        return all(get(port_of(name, each["port"]), each["path"])[0] == 200 for each in requests)

    def read_as_keda(trigger):
        url = urlsplit(trigger["metadata"]["url"])
        name = re.fullmatch(r"tracepin-(.+)\.gate\.svc", url.hostname)[1]
        [target] = [
            port["targetPort"]
            for port in of_kind(objects, "Service")[name]["spec"]["ports"]
            if port["port"] == url.port
        ]
        [wanted] = next(text_string_to_metric_families(f"{trigger['metadata']['valueLocation']} 0\n")).samples
        families = text_string_to_metric_families(get(port_of(name, target), url.path)[1])
        [value] = [sample.value for family in families for sample in family.samples if sample[:2] == wanted[:2]]
        return value

    def load(name):
        spec = of_kind(objects, "ScaledObject")[name]["spec"]
        triggers = {trigger["name"]: trigger for trigger in spec["triggers"]}
        terms = spec["advanced"]["scalingModifiers"]["formula"].split(" + ")
        return sum(read_as_keda(triggers[term]) for term in terms)

    migrated = start("migration").wait()
    assert (migrated.code, "up to date" in migrated.output) == (0, True), migrated.output
    started = {name: start(name) for name in ("scheduler", "flower", "server", "worker-main")}
    wait_for(lambda: all(map(passes_probes, started)), "the probes")
    assert_takes_traces(port_of("server", "otlp-http"), "foringest")
    assert load("worker-a-second") == 0

    def scale_from_zero(triggered):
        wait_for(lambda: triggered.process.poll() is not None or load("worker-a-second") > 0, "work to scale on")
        assert triggered.process.poll() is None, triggered.output
        started["worker-a-second"] = start("worker-a-second")

    assert_gives_a_verdict(
        project, containers["scheduler"], tls_broker.url, "a-second:hasty", meanwhile=scale_from_zero
    )

    assert load("worker-a-second") == 0
    login = {"Authorization": f"Basic {base64.b64encode(b'user:word').decode()}"}
    assert "tracepin.run_shard" in get(port_of("flower", "http"), "/api/tasks", login)[1]
    assert get(port_of("flower", "http"), "/api/queues/length", login)[0] == 200
    assert all(map(passes_probes, started))
    assert not [path for container in containers.values() for path in container.home.iterdir()]
    for command in started.values():
        command.process.send_signal(signal.SIGTERM)
    assert {name: command.wait().code for name, command in started.items()} == dict.fromkeys(started, 0)
