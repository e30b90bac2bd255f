"""Installs the chart as docs/kubernetes.md says, on real etcd, kube-apiserver and controllers. No kubelet runs a pod:
the tests say what became of each. `./task test:chart` runs this, in a network namespace with no route out."""

import json
import os
import secrets
import ssl
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from chart import CHART, PAGE, PROMETHEUS, certificate, eventually, refusal, run, values
from hutch_dev import REPO
from manual_blocks import blocks

BIN = REPO / ".tools/kubernetes/bin"
URL, NODES = "https://127.0.0.1:16443", "hutch-nodes"
PODS = "/api/v1/namespaces/{}/pods"
BUDGETS = "/apis/policy/v1/namespaces/{}/poddisruptionbudgets"
MERGE = {"Content-Type": "application/merge-patch+json"}


class Cluster:
    def __init__(self, home, stack):
        self.home, self.stack, token = home, stack, secrets.token_hex()
        crt, key = certificate(home, "api", "IP:127.0.0.1")
        (home / "tokens").write_text(f"{token},admin,1,system:masters\n")
        config = {
            "current-context": "a",
            "clusters": [{"name": "a", "cluster": {"server": URL, "certificate-authority": str(crt)}}],
            "users": [{"name": "a", "user": {"token": token}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        }
        (home / "kubeconfig").touch(0o600)
        (home / "kubeconfig").write_text(json.dumps(config))
        self.env = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(home), "KUBECONFIG": str(home / "kubeconfig")}
        etcd = "http://127.0.0.1:12379"
        self.start(
            f"etcd --data-dir={home}/etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}"
            " --listen-peer-urls=http://127.0.0.1:12380"
        )
        server = self.start(
            f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port=16443"
            f" --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=192.0.2.0/24"
            f" --tls-cert-file={crt} --tls-private-key-file={key} --token-auth-file={home}/tokens"
            f" --service-account-issuer={URL} --service-account-key-file={crt} --service-account-signing-key-file={key}"
            " --authorization-mode=RBAC --allow-privileged"
        )
        headers = {"Authorization": f"Bearer {token}"}
        trust = ssl.create_default_context(cafile=crt)
        self.api = stack.enter_context(httpx.Client(base_url=URL, headers=headers, verify=trust, timeout=120))

        def is_ready():
            assert server.poll() is None, (home / "kube-apiserver.log").read_text()
            try:
                return self.api.get("/readyz").is_success
            except httpx.ConnectError:
                return False

        eventually("the API server is ready", is_ready)
        self.start(
            f"kube-controller-manager --kubeconfig={home}/kubeconfig --secure-port=0 --leader-elect=false"
            " --controllers=serviceaccount,deployment,replicaset,daemonset,job,disruption,garbagecollector"
        )

    def start(self, command):
        with (self.home / f"{command.split()[0]}.log").open("w") as log:
            process = subprocess.Popen(command.split(), env=self.env, stdout=log, stderr=log)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def pods(self, namespace, component):
        found = self.get(PODS.format(namespace) + f"?labelSelector=app.kubernetes.io/component={component}")["items"]
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def report(self, pod, phase):
        """What a kubelet would."""
        ready = {"type": "Ready", "status": str(phase == "Running"), "lastTransitionTime": "2020-01-01T00:00:00Z"}
        path = f"{PODS.format(pod['metadata']['namespace'])}/{pod['metadata']['name']}/status"
        self.api.patch(path, json={"status": {"phase": phase, "conditions": [ready]}}, headers=MERGE).raise_for_status()

    def migrating(self, *command, outcome="Succeeded", **options):
        """Runs helm, and ends the migration's pods as told. Returns what it printed, and the first of those pods."""
        seen = []
        with ThreadPoolExecutor(1) as pool:
            call = run if outcome == "Succeeded" else refusal
            helm = pool.submit(call, *command, env=self.env, cwd=self.home, **options)

            def is_over():
                for pod in self.pods("hutch", "migrate"):
                    if pod["status"]["phase"] == "Pending":
                        self.get("/apis/networking.k8s.io/v1/namespaces/hutch/networkpolicies/hutch-migrate")
                        seen.append(pod)
                        self.report(pod, outcome)
                        if outcome == "Failed":  # Sparing the minutes between its tries.
                            job = "/apis/batch/v1/namespaces/hutch/jobs/hutch-migrate"
                            self.api.patch(job, json={"spec": {"backoffLimit": 0}}, headers=MERGE).raise_for_status()
                return helm.done()

            eventually("helm has ended", is_over)
            return helm.result(), seen[0]

    def try_pod(self, namespace, spec):
        """Admission refuses pods, and only warns of what would make them."""
        pod = {"metadata": {"name": "trial"}, "spec": spec | {"serviceAccountName": "default"}}
        return self.api.post(PODS.format(namespace) + "?dryRun=All", json=pod)

    def evict(self, pod):
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        return self.api.post(f"{PODS.format(pod['metadata']['namespace'])}/{name}/eviction", json=eviction)

    def template(self, namespace, path):
        return self.get(f"/apis/apps/v1/namespaces/{namespace}/{path}")["spec"]["template"]["spec"]


@pytest.fixture(scope="module")
def cluster():
    assert "HUTCH_TEST_DIR" in os.environ, "NOTHING TESTED: run `./task test:chart`."
    with tempfile.TemporaryDirectory(dir=os.environ["HUTCH_TEST_DIR"]) as directory, ExitStack() as stack:
        home = Path(directory)
        cluster = Cluster(home, stack)
        for name, labels in {"a": {"hutch.dev/node": "true"}, "b": {"hutch.dev/node": "true"}, "worker-1": {}}.items():
            host = {"metadata": {"name": name, "labels": labels}}
            cluster.api.post("/api/v1/nodes", json=host).raise_for_status()
            cluster.api.patch(f"/api/v1/nodes/{name}", json={"spec": {"taints": []}}, headers=MERGE).raise_for_status()

        (home / "infra").symlink_to(REPO / "infra")
        (home / "values.yaml").write_text(blocks(PAGE, "yaml")[0].text)
        certificate(home, "hutch", "DNS:hutch.example.com")
        for name in ("database-url", "owner-url", "database-ca.crt", "s3-credentials"):
            (home / name).write_text("a stand-in")
        cluster.env["PATH"] = f"{REPO}/bin:{cluster.env['PATH']}"
        (steps,) = (block.text for block in blocks(PAGE, "sh") if "helm install" in block.text)
        cluster.printed, cluster.migration = cluster.migrating("sh", "-ec", f"exec 2>&1\n{steps}")
        yield cluster


def test_the_manuals_steps_install_it(cluster):
    assert "STATUS: deployed" in cluster.printed
    assert "would violate" not in cluster.printed
    replicas = eventually("there are two replicas", lambda: len(p := cluster.pods("hutch", "replica")) == 2 and p)
    nodes = eventually("each host has a node", lambda: len(p := cluster.pods(NODES, "node")) == 2 and p)
    for pod in (*replicas, *nodes, cluster.migration):
        assert "serviceAccountToken" not in json.dumps(pod["spec"])
    spec = replicas[0]["spec"]
    with_token = cluster.try_pod("hutch", spec | {"automountServiceAccountToken": True})
    assert "serviceAccountToken" in with_token.raise_for_status().text

    for pod in (replicas[0], cluster.migration):  # The steps have made every Secret that these need.
        for volume in pod["spec"]["volumes"]:
            for source in volume["projected"]["sources"] if "projected" in volume else [volume]:
                if secret := source.get("secret"):
                    made = cluster.get(f"/api/v1/namespaces/hutch/secrets/{secret.get('secretName') or secret['name']}")
                    assert {item["key"] for item in secret.get("items", [])} <= made["data"].keys()


def test_the_manuals_steps_give_a_host_its_token_and_a_node(cluster):
    (steps,) = (block.text for block in blocks(PAGE, "sh") if "join-token" in block.text)
    # chart_under_runc.py runs the command that this stands in for.
    in_replica = 'kubectl() { if [ "$3" = exec ]; then echo a-token; else command kubectl "$@"; fi; }\n'
    run("sh", "-ec", in_replica + steps, env=cluster.env)
    assert cluster.get(f"/api/v1/namespaces/{NODES}/secrets/hutch-join")["data"] == {"worker-1": "YS10b2tlbg=="}
    (pod,) = eventually("it has a node", lambda: [p for p in cluster.pods(NODES, "node") if "worker-1" in str(p)])
    run("kubectl", "label", "node", "worker-1", "hutch.dev/node-", env=cluster.env)
    cluster.api.delete(f"{PODS.format(NODES)}/{pod['metadata']['name']}").raise_for_status()


def test_admission_takes_replicas_as_restricted_and_nodes_only_in_their_namespace(cluster):
    assert cluster.get("/api/v1/namespaces/hutch")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == (
        "restricted"
    )
    replica = cluster.template("hutch", "deployments/hutch-replica")
    node = cluster.template(NODES, "daemonsets/hutch-node")
    for spec in (replica, cluster.migration["spec"]):
        cluster.try_pod("hutch", spec).raise_for_status()
        assert "runAsNonRoot" in cluster.try_pod("hutch", spec | {"securityContext": {}}).json()["message"]
    refused = cluster.try_pod("hutch", node)
    assert refused.status_code == 403
    for reason in ('violates PodSecurity "restricted', "hostPID=true", "privileged", "hostPath"):
        assert reason in refused.json()["message"]
    cluster.try_pod(NODES, node).raise_for_status()


@pytest.mark.parametrize(("namespace", "component"), [("hutch", "replica"), (NODES, "node")])
def test_a_budget_lets_one_pod_go_and_not_the_last(cluster, namespace, component):
    def status():
        return cluster.get(f"{BUDGETS.format(namespace)}/hutch-{component}")["status"]

    pods = eventually("there are two", lambda: len(p := cluster.pods(namespace, component)) == 2 and p)
    for pod in pods:
        cluster.report(pod, "Running")
    eventually("one may go", lambda: status()["currentHealthy"] == 2 and status()["disruptionsAllowed"] == 1)
    cluster.evict(pods[0]).raise_for_status()
    refused = cluster.evict(pods[1])
    assert (refused.status_code, "disruption budget" in refused.text) == (429, True)


def test_a_daemonsets_budget_could_not_be_the_usual_one(cluster):
    selector = cluster.get(BUDGETS.format(NODES) + "/hutch-node")["spec"]["selector"]
    usual = {"metadata": {"name": "usual"}, "spec": {"selector": selector, "maxUnavailable": 1}}
    cluster.api.post(BUDGETS.format(NODES), json=usual).raise_for_status()
    path = BUDGETS.format(NODES) + "/usual"
    eventually("it fails", lambda: "does not implement the scale subresource" in json.dumps(cluster.get(path)))
    cluster.api.delete(path).raise_for_status()


def test_an_upgrade_migrates_first_and_stops_if_that_fails(cluster):
    def images():
        templates = (
            cluster.template("hutch", "deployments/hutch-replica"),
            cluster.template(NODES, "daemonsets/hutch-node"),
        )
        return {spec["containers"][0]["image"].rsplit(":", 1)[1] for spec in templates}

    before = images()
    upgrade = ["helm", "upgrade", "hutch", CHART, "--namespace", "hutch", "--values", "-", "--timeout", "10m"]
    changed = values(
        images={"tag": "next"},
        ingress={"enabled": True},
        service={"type": "ClusterIP"},
        nodes={"updateStrategy": "OnDelete"},
        networkPolicy={"monitoring": [PROMETHEUS], "ownRanges": ["198.51.100.0/24", "2001:db8::/32"]},
    )
    printed, migration = cluster.migrating(*upgrade, input=changed, outcome="Failed")
    assert "pre-upgrade hooks failed" in printed
    assert migration["spec"]["containers"][0]["image"].endswith(":next")
    assert images() == before

    cluster.migrating(*upgrade, input=changed)
    assert images() == {"next"}
    cluster.get("/apis/networking.k8s.io/v1/namespaces/hutch/ingresses/hutch")
    eventually("a new replica is admitted", lambda: ":next" in json.dumps(cluster.pods("hutch", "replica")))
    assert cluster.get("/apis/batch/v1/namespaces/hutch/jobs")["items"] == []
