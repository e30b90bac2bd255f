"""Runs the chart's pods under runc, with the OCI configuration that a kubelet and containerd make of a pod.

It refuses a field that it doesn't know, so that nothing of the chart's is passed over."""

import json
import os
import platform
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from chart import eventually, run

GATEWAY = "192.0.2.1"
CGROUPS = Path("/sys/fs/cgroup")
CAPABILITIES = """CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT
SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP
MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE"""
MASKED = ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/scsi", "/sys/firmware"]
READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]
# These are the scheduler's and the API server's, or the tests' to act on.
POD_FIELDS = """serviceAccountName automountServiceAccountToken enableServiceLinks restartPolicy nodeSelector
tolerations topologySpreadConstraints priorityClassName terminationGracePeriodSeconds
securityContext hostPID initContainers containers volumes"""
CONTAINER_FIELDS = """imagePullPolicy terminationMessagePolicy resources ports
startupProbe livenessProbe readinessProbe
name image command args env securityContext volumeMounts terminationMessagePath"""
SECURITY_FIELDS = """runAsNonRoot runAsUser runAsGroup fsGroup fsGroupChangePolicy seccompProfile
allowPrivilegeEscalation readOnlyRootFilesystem capabilities privileged"""


def status(pid, field):
    return re.search(rf"^{field}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1]


def capabilities_of(pid):
    bits = int(status(pid, "CapBnd"), 16)
    return [name for i, name in enumerate(CAPABILITIES.split()) if bits >> i & 1]


def default_seccomp(capabilities):
    """CRI-O's RuntimeDefault, from Debian's golang-github-containers-common."""
    profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    arch = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]

    def applies(rule):
        includes, excludes = rule.get("includes", {}), rule.get("excludes", {})
        wanted = set(includes.get("caps", [])) <= set(capabilities) and arch in includes.get("arches", [arch])
        return wanted and not set(excludes.get("caps", [])) & set(capabilities)

    return profile | {"syscalls": list(filter(applies, profile["syscalls"]))}


def bind(source, at, read_only=False):
    options = ["rbind", "rprivate", "ro" if read_only else "rw"]
    return {"destination": at, "type": "bind", "source": str(source), "options": options}


class Host:
    """A Kubernetes node. Its files are in a directory, and on cgroup v1 its cgroups are beneath this process's."""

    def __init__(self, home, archives, stack):
        self.home, self.stack, self.name = home, stack, "host-1.example.com"
        # By name, each with its files' text.
        self.secrets = {}
        self.images = {name: self.unpack(name, archive) for name, archive in archives.items()}
        self.cgroups = {} if (CGROUPS / "cgroup.controllers").exists() else dict(self.make_cgroups())
        run("ip", "link", "add", "pods", "up", "type", "bridge")
        stack.callback(run, "ip", "link", "delete", "pods")
        run("ip", "address", "add", f"{GATEWAY}/24", "dev", "pods")

    def unpack(self, name, archive):
        layout, root = self.home / f"{name}.oci", self.home / name
        layout.mkdir()
        run("tar", "-C", layout, "-xf", archive)

        def blob(descriptor):
            return json.loads((layout / "blobs" / descriptor["digest"].replace(":", "/")).read_text())

        (listed,) = json.loads((layout / "index.json").read_text())["manifests"]
        tag, config = listed["annotations"]["org.opencontainers.image.ref.name"], blob(blob(listed)["config"])["config"]
        run("umoci", "raw", "unpack", "--image", f"{layout}:{tag}", root)
        shutil.rmtree(layout)
        return root, config

    def make_cgroups(self):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            top = CGROUPS / (controllers.removeprefix("name=") or "unified")
            if top.is_dir():
                mine = top / own.lstrip("/") / f"host-{os.getpid()}"
                mine.mkdir()
                self.stack.callback(mine.rmdir)
                for name in ("cpuset.cpus", "cpuset.mems") if top.name == "cpuset" else ():
                    (mine / name).write_text((mine.parent / name).read_text())
                yield top, mine

    def runc(self, *arguments):
        """The command that runs it in the host's cgroups."""
        enter = "".join(f"echo 0 >{mine}/cgroup.procs; " for mine in self.cgroups.values())
        return ["sh", "-ec", enter + 'exec "$@"', "sh", "runc", "--root", self.home / "runc", *arguments]

    def path(self, on_host):
        path = Path(on_host) if Path(on_host).is_relative_to(self.home) else self.home / "host" / on_host.lstrip("/")
        path.mkdir(parents=True, exist_ok=True)
        return path


class Pod:
    def __init__(self, host, objects, spec, address):
        assert spec.keys() <= set(POD_FIELDS.split())
        assert (spec["automountServiceAccountToken"], spec["enableServiceLinks"]) == (False, False)
        self.host, self.objects, self.spec, self.address = host, objects, spec, address
        self.id = f"pod{secrets.token_hex(4)}"
        self.home, self.stack = host.home / self.id, ExitStack()
        self.home.mkdir()
        host.stack.callback(self.delete)
        self.stack.callback(shutil.rmtree, self.home)
        self.connect()
        self.volumes = {volume["name"]: self.volume(volume) for volume in spec["volumes"]}
        for container in spec.get("initContainers", []):
            assert self.start(container).wait() == 0, self.log()
        (self.container,) = spec["containers"]
        self.process = self.start(self.container)

    def connect(self):
        pause = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"], stdout=subprocess.PIPE)
        self.stack.callback(pause.communicate)
        self.stack.callback(pause.kill)
        pause.stdout.readline()
        self.network = f"/proc/{pause.pid}/ns/net"
        run(*f"ip link add {self.id} up master pods type veth peer eth0 netns {pause.pid}".split())
        self.stack.callback(run, "ip", "link", "delete", self.id)
        steps = (
            f"link set lo up\nlink set eth0 up\naddress add {self.address}/24 dev eth0\nroute add default via {GATEWAY}"
        )
        run("nsenter", f"--net={self.network}", "ip", "-batch", "-", input=steps)
        run("ip", "neighbour", "flush", "dev", "pods")
        (self.home / "resolv.conf").write_text("nameserver 203.0.113.53\n")

    def volume(self, volume):
        group = self.spec.get("securityContext", {}).get("fsGroup", 0)
        if "hostPath" in volume:
            path = volume["hostPath"]["path"]
            return Path(path) if path in ("/dev", str(CGROUPS)) else self.host.path(path)
        if "persistentVolumeClaim" in volume:
            claim = self.host.path(volume["persistentVolumeClaim"]["claimName"])
            os.chown(claim, 0, group)
            claim.chmod(0o2775)
            return claim
        source = volume.get("configMap") or volume.get("secret") or volume["projected"]
        if "configMap" in volume:
            files = self.objects[f"ConfigMap/{source['name']}"]["data"]
        elif "secret" in volume:
            files = self.host.secrets.get(source["secretName"], {} if source.get("optional") else None)
        else:
            parts = [part["secret"] for part in source["sources"]]
            files = {i["path"]: self.host.secrets[part["name"]][i["key"]] for part in parts for i in part["items"]}
        directory = self.home / "volumes" / volume["name"]
        (directory / "..data").mkdir(parents=True)
        for name, text in files.items():
            file = directory / "..data" / name
            file.write_text(text)
            os.chown(file, 0, group)
            file.chmod(source.get("defaultMode", 0o644))
            (directory / name).symlink_to(f"..data/{name}")
        return directory

    def mounts(self, container, privileged):
        safe, ro = ["nosuid", "noexec", "nodev"], "rw" if privileged else "ro"
        usual = [
            ("/proc", "proc", safe),
            ("/dev", "tmpfs", ["nosuid", "mode=755", "size=65536k"]),
            ("/dev/pts", "devpts", ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"]),
            ("/dev/shm", "tmpfs", [*safe, "mode=1777", "size=65536k"]),
            ("/sys", "sysfs", [*safe, ro]),
            (str(CGROUPS), "cgroup", [*safe, ro]),
        ]
        taken = [mount["mountPath"] for mount in container["volumeMounts"]]
        for at, kind, options in usual:
            if not any(Path(at).is_relative_to(path) for path in taken):
                yield {"destination": at, "type": kind, "source": kind, "options": options}
        for mount in container["volumeMounts"]:
            assert mount.keys() <= {"name", "mountPath", "readOnly"}
            source = self.volumes[mount["name"]]
            if source == CGROUPS and self.host.cgroups:
                yield {"destination": mount["mountPath"], "type": "tmpfs", "source": "tmpfs"}
                yield from (bind(mine, f"{mount['mountPath']}/{top.name}") for top, mine in self.host.cgroups.items())
            else:
                yield bind(source, mount["mountPath"], mount.get("readOnly"))
        yield bind(self.home / "resolv.conf", "/etc/resolv.conf", read_only=True)
        message = container.get("terminationMessagePath", "/dev/termination-log")
        assert "/dev" not in taken or not message.startswith("/dev/"), "It would be made in the host's /dev."
        (self.home / "termination-log").touch()
        yield bind(self.home / "termination-log", message)

    def configuration(self, container, image):
        assert container.keys() <= set(CONTAINER_FIELDS.split())
        context = self.spec.get("securityContext", {}) | container["securityContext"]
        assert context.keys() <= set(SECURITY_FIELDS.split())
        fields = {"spec.nodeName": self.host.name, "status.podIP": self.address}
        env = {
            e["name"]: e.get("value") or fields[e["valueFrom"]["fieldRef"]["fieldPath"]]
            for e in container.get("env", [])
        }
        words = container.get("command", image["Entrypoint"]) + container.get("args", [])
        uid, _, gid = image.get("User", "0:0").partition(":")
        user = {"uid": context.get("runAsUser", int(uid)), "gid": context.get("runAsGroup", int(gid))}
        if privileged := context.get("privileged", False):
            names = capabilities_of("self")
        else:
            assert context["capabilities"]["drop"] == ["ALL"]
            names = context["capabilities"].get("add", [])
        capabilities = [f"CAP_{name}" for name in names]
        namespaces = ["mount", "ipc", "uts"] + ([] if self.spec.get("hostPID") else ["pid"])
        namespaces += [] if privileged or self.host.cgroups else ["cgroup"]
        linux = {
            "cgroupsPath": f"{self.id}-{container['name']}",
            "namespaces": [*({"type": kind} for kind in namespaces), {"type": "network", "path": self.network}],
            "resources": {"devices": [{"allow": privileged, "access": "rwm"}]},
        }
        if not privileged:
            linux |= {"maskedPaths": MASKED, "readonlyPaths": READ_ONLY}
            if context.get("seccompProfile") == {"type": "RuntimeDefault"}:
                linux["seccomp"] = default_seccomp(capabilities)
        return {
            "ociVersion": "1.0.2",
            "hostname": self.id,
            "root": {"path": "root", "readonly": context.get("readOnlyRootFilesystem", False)},
            "process": {
                "args": [re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word) for word in words],
                "env": image["Env"] + [f"{name}={value}" for name, value in env.items()],
                "cwd": image["WorkingDir"],
                "user": user | {"additionalGids": [context.get("fsGroup", user["gid"])]},
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
                "noNewPrivileges": not context.get("allowPrivilegeEscalation", True),
            },
            "mounts": list(self.mounts(container, privileged)),
            "linux": linux,
        }

    def start(self, container):
        root, image = self.host.images[re.search(r"/(hutch-\w+)[:@]", container["image"])[1]]
        bundle, name = self.home / container["name"], f"{self.id}-{container['name']}"
        bundle.mkdir()
        run("cp", "--archive", "--link", root, bundle / "root")
        (bundle / "config.json").write_text(json.dumps(self.configuration(container, image)))
        with (self.home / "log").open("a") as log:
            command = self.host.runc("run", "--bundle", bundle, name)
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.stack.callback(process.wait)
        # As containerd does with hostPID, all that is in the container's cgroup is killed.
        self.stack.callback(subprocess.run, self.host.runc("kill", "--all", name, "KILL"), capture_output=True)
        return process

    def log(self):
        return (self.home / "log").read_text()

    def pid(self):
        return json.loads(run(*self.host.runc("state", f"{self.id}-{self.container['name']}")))["pid"]

    def exec(self, *command):
        return run(*self.host.runc("exec", f"{self.id}-{self.container['name']}", *command))

    def passes(self, probe):
        get = self.container[probe]["httpGet"]
        (port,) = (port["containerPort"] for port in self.container["ports"] if port["name"] == get["port"])
        url = f"http://{self.address}:{port}{get['path']}"
        return (
            subprocess.run(["curl", "--fail", "--noproxy", "*", "-m", "30", url], capture_output=True).returncode == 0
        )

    def becomes_ready(self):
        """False if it exits first."""
        probes = ("startupProbe", "livenessProbe", "readinessProbe")
        eventually("a pod is ready", lambda: self.process.poll() is not None or all(map(self.passes, probes)))
        return self.process.poll() is None

    def stop(self):
        """Returns its exit code."""
        run(*self.host.runc("kill", f"{self.id}-{self.container['name']}", "TERM"))
        return self.process.wait()

    def delete(self):
        """Kills what is left of it, and removes its root, its volumes and its network."""
        self.stack.close()
