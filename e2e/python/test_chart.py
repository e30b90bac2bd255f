"""What the chart renders. `./task test:chart` also installs it, and runs its pods."""

import ipaddress
import subprocess

import pytest
import yaml
from chart import (
    CHART,
    PROMETHEUS,
    TEMPLATE,
    VERSION,
    WORKLOADS,
    needs_helm,
    pod_of,
    refusal,
    render,
    run,
    settings_of,
    values,
)
from hutch_dev import REPO

pytestmark = needs_helm

CONTROLLER = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ingress"}}}


@pytest.fixture(scope="module")
def plain():
    """With the values of docs/kubernetes.md."""
    return render()


@pytest.fixture(scope="module")
def full():
    return render(
        images={"nodeDigest": "sha256:" + "a" * 64, "pullSecrets": ["pull"]},
        secrets={"tls": ["console", "previews"]},
        replicas={"settings": {"preview-rate": 10_000_000, "mail-from": 'A "b": <c@example.com>\nd: e'}},
        nodes={"settings": {"resolver": ["192.0.2.53"]}},
        ingress={"enabled": True},
        podMonitor={"enabled": True},
        networkPolicy={"monitoring": [PROMETHEUS], "clients": [CONTROLLER], "ownRanges": ["198.51.100.0/24"]},
    )


def test_helm_lints_it_and_it_has_hutchs_version():
    run("helm", "lint", "--strict", CHART, "--values", "-", input=values())
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION


def test_no_pod_has_a_token_or_rights_in_the_cluster(full):
    assert not [name for name in full if "Role" in name or name.startswith("Secret/")]
    for component in WORKLOADS:
        pod = pod_of(full, component)["spec"]
        assert pod["automountServiceAccountToken"] is False
        assert not pod.get("hostNetwork")
        for container in pod["containers"] + pod.get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert "secretKeyRef" not in str(container)
            assert "envFrom" not in container


def test_each_secret_goes_only_where_it_is_needed(plain):
    def mounted(component):
        volumes = pod_of(plain, component)["spec"]["volumes"]
        projected = [s["secret"]["name"] for v in volumes if "projected" in v for s in v["projected"]["sources"]]
        return {v["secret"]["secretName"] for v in volumes if "secret" in v} | set(projected)

    assert mounted("replica") == {"hutch-keys", "hutch-database", "hutch-tls", "hutch-s3"}
    assert mounted("migrate") == {"hutch-database", "hutch-database-owner"}
    assert mounted("node") == {"hutch-join"}
    assert plain["DaemonSet/hutch-node"]["metadata"]["namespace"] == "hutch-nodes"


def test_settings_stay_what_they_are(plain, full):
    assert settings_of(plain, "replica")["min-tier"] == "hardware-kvm"
    assert settings_of(plain, "node")["runtime"] == "firecracker"
    assert settings_of(full, "replica")["mail-from"] == 'A "b": <c@example.com>\nd: e'
    assert "preview-rate: 10000000\n" in full["ConfigMap/hutch-replica"]["data"]["hutch.yaml"]
    assert (settings_of(plain, "replica").get("trusted-proxies"), settings_of(full, "replica")["trusted-proxies"]) == (
        None,
        1,
    )
    for component in ("replica", "node"):  # So that a change of settings replaces the pods.
        assert pod_of(plain, component)["metadata"] != pod_of(full, component)["metadata"]
    assert pod_of(full, "node")["spec"]["containers"][0]["image"].endswith("/hutch-node@sha256:" + "a" * 64)
    assert [(tls["hosts"], tls["secretName"]) for tls in full["Ingress/hutch"]["spec"]["tls"]] == [
        (["hutch.example.com"], "console"),
        (["*.example-previews.net"], "previews"),
    ]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (
            {"images": {"registry": ""}, "publicURL": "", "store": {"url": ""}, "networkPolicy": {"database": []}},
            ["images.registry is empty", "publicURL is empty", "store.url and store.claim", "database is empty"],
        ),
        (
            {"nodes": {"runtime": "gvisor", "namespace": "hutch"}, "secrets": {"tls": []}},
            ["below minTier hardware-kvm", "nodes.namespace is the release's", "end TLS themselves"],
        ),
        (
            {"publicURL": "http://hutch.example.com", "replica": {}, "nodes": {"minAvailable": "50%"}},
            ["/publicURL", "'replica'", "/nodes/minAvailable"],
        ),
        ({"replicas": {"settings": {"min-tier": "kernel"}}}, ["replicas.settings has min-tier"]),
    ],
)
def test_values_that_cannot_work_are_refused(changes, said):
    printed = refusal(*TEMPLATE, input=values(**changes))
    assert [text for text in said if text not in printed] == [], printed


def allowed(objects, source, target, port):
    """As a cluster decides it. Each end is a component, an address, or a namespace's name and a slash."""

    def place(end):
        if end in WORKLOADS:
            return objects[WORKLOADS[end]]["metadata"]["namespace"], pod_of(objects, end)["metadata"]["labels"]
        return (end[:-1], {"k8s-app": "kube-dns"} if end == "kube-system/" else {}) if end[-1] == "/" else (None, {})

    def selects(selector, labels):
        assert selector.keys() <= {"matchLabels"}
        return selector.get("matchLabels", {}).items() <= labels.items()

    def is_peer(peer, end):
        namespace, labels = place(end)
        if block := peer.get("ipBlock"):
            ranges = map(ipaddress.ip_network, [block["cidr"], *block.get("except", [])])
            inside = [not namespace and ipaddress.ip_address(end) in each for each in ranges]
            return inside[0] and not any(inside[1:])
        in_namespace = namespace and selects(peer["namespaceSelector"], {"kubernetes.io/metadata.name": namespace})
        return in_namespace and selects(peer.get("podSelector", {}), labels)

    def lets(end, way, peers, other):
        namespace, labels = place(end)
        here = [o for o in objects.values() if o["kind"] == "NetworkPolicy" and o["metadata"]["namespace"] == namespace]
        specs = [o["spec"] for o in here if selects(o["spec"]["podSelector"], labels)]
        specs = [spec for spec in specs if way.title() in spec["policyTypes"]]
        return not specs or any(
            (not rule.get(peers) or any(is_peer(peer, other) for peer in rule[peers]))
            and (not rule.get("ports") or port in [each["port"] for each in rule["ports"]])
            for spec in specs
            for rule in spec.get(way) or []
        )

    return lets(source, "egress", "to", target) and lets(target, "ingress", "from", source)


def test_the_network_policies_allow_only_what_is_needed(plain, full):
    database, public = "10.20.0.5", "203.0.113.10"
    needed = [
        ("replica", "node", 8443),
        ("node", "replica", 8443),
        ("replica", database, 5432),
        ("migrate", database, 5432),
        ("ingress/", "replica", 8443),
        ("monitoring/", "replica", 9090),
        ("monitoring/", "node", 9090),
        ("node", "2001:db8::1", 443),
        *((each, public, 443) for each in ("replica", "node")),
        *((each, "kube-system/", 53) for each in WORKLOADS),
    ]
    unwanted = [
        ("node", database, 5432),
        ("node", "node", 8443),
        ("node", "replica", 9090),
        ("migrate", public, 443),
        ("replica", database, 22),
        ("default/", "replica", 8443),
        ("ingress/", "node", 8443),
        ("ingress/", "replica", 9090),
        ("default/", "hutch-nodes/", 80),
        *(
            (each, target, 443)
            for each in WORKLOADS
            for target in ("169.254.169.254", "10.96.0.1", "fd00::1", "198.51.100.7", "default/")
        ),
    ]
    assert [flow for flow in needed if not allowed(full, *flow)] == []
    assert [flow for flow in unwanted if allowed(full, *flow)] == []
    assert allowed(plain, public, "replica", 8443)
    assert not allowed(plain, "monitoring/", "node", 9090)
    without = render(networkPolicy={"enabled": False})
    assert all(allowed(without, *flow) for flow in unwanted)


@pytest.mark.parametrize(("component", "command"), [("replica", "serve"), ("node", "node")])
def test_hutch_knows_every_setting(full, component, command):
    """chart_under_runc.py has it start from them."""
    (container,) = pod_of(full, component)["spec"]["containers"]
    names = [*settings_of(full, component), *(flag[2:].split("=")[0] for flag in container["args"][1:])]
    known = subprocess.check_output([REPO / "bin/hutch", command, "--help"], text=True)
    assert [name for name in names if f" --{name} " not in known] == []
