"""Applies the chart to a real API server, under the restricted profile. No kubelet takes part, so the pods' commands
are then run on this host."""

from __future__ import annotations

import base64
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from world import PROGRAM, REPOSITORY, World, eventually, fetch, free_port

PROGRAMS = Path(os.environ["KUBERNETES_PROGRAMS"])
CHART = REPOSITORY / "deploy/helm/skillcell"


class Chart(World):
    def start_cluster(self) -> None:
        etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
        urls = [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peers}"]
        self.start(PROGRAMS / "etcd", f"--data-dir={self.root}/etcd", *urls)
        key = self.root / "accounts.key"
        self.run_program("openssl", "genrsa", "-out", key, 2048)
        self.start(
            PROGRAMS / "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--cert-dir={self.root}/certificates",
            f"--token-auth-file={self.write('tokens.csv', 'admin,admin,1,system:masters')}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
        )
        cluster = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": f"{self.root}/certificates/apiserver.crt",
        }
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": "admin"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "skills"}}],
            "current-context": "test",
        }
        self.environment["KUBECONFIG"] = str(self.write("kubeconfig", json.dumps(settings)))
        eventually(lambda: self.kubectl("get", "--raw=/readyz"))
        self.kubectl("create", "namespace", "skills")
        self.kubectl("label", "namespace", "skills", "pod-security.kubernetes.io/enforce=restricted")
        self.kubectl("create", "serviceaccount", "default")

    def kubectl(self, *words: str, stdin: str = "") -> str:
        return self.run_program(PROGRAMS / "kubectl", *words, stdin=stdin)

    def get(self, kinds: str) -> list[Any]:
        return json.loads(self.kubectl("get", kinds, "--output=json"))["items"]

    def tokens(self) -> dict[str, str]:
        return json.loads(self.kubectl("get", "secret/skillcell", "--output=json"))["data"]

    def install(self, values: dict[str, Any]) -> None:
        file = self.write("values.json", json.dumps({"image": {"repository": "registry.example/skillcell"}} | values))
        self.run_program(PROGRAMS / "helm", "upgrade", "--install", "skillcell", CHART, "--values", file)

    def admit(self, template: Any) -> None:
        """The profile is enforced on pods, and not on the Deployments that would make them."""
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-"}, "spec": template["spec"]}
        self.kubectl("create", "--validate=strict", "--filename=-", stdin=json.dumps(pod))

    def rehearse(self, name: str, spec: Any, address: str) -> None:
        """With a folder of its own in place of each volume."""
        pod = self.root / name
        for file, text in self.get("configmaps")[0]["data"].items():
            self.write(f"{name}/run/skillcell/config/{file}", text.replace("skillcell-heavy:3001", self.heavy))
        secrets = self.tokens()

        def here(text: str) -> str:
            text = text.replace("/run/skillcell", f"{pod}/run/skillcell").replace("0.0.0.0:3001", address)
            return text.replace("/var/lib/skillcell", f"{pod}/state")

        for container in spec["initContainers"] + spec["containers"]:
            variables = {it["name"]: here(it["value"]) for it in container["env"] if "value" in it}
            variables |= {
                it["name"]: base64.b64decode(secrets[it["name"]]).decode()
                for it in container["env"]
                if "valueFrom" in it
            }
            start = self.start if container["name"] in ("audit", "skillcell") else self.run_program
            start(PROGRAM, *map(here, container["args"]), **variables)
        eventually(lambda: b"ready" in fetch(f"http://{address}{container['readinessProbe']['httpGet']['path']}"))
        self.owner = {"Authorization": f"Bearer {variables['SKILLCELL_TOKEN']}"}

    def test_the_chart_applies_and_its_commands_serve_skills(self) -> None:
        self.start_cluster()
        self.install({})
        tokens = self.tokens()
        with self.assertRaisesRegex(AssertionError, "set redis.secret"):
            self.install({"replicas": 2})
        self.install(
            {
                "autoscaling": {"enabled": True},
                "redis": {"secret": "redis"},
                "files": "s3://uploads",
                "secrets": {"env": "env", "tokens": "tokens", "skills": "skills"},
                "publicUrls": ["https://skills.example.com"],
                "env": {"OTEL_TRACES_SAMPLER_ARG": 0.1, "SKILLCELL_AUDIT_FILE_KB": 1000000},
                "dedicated": {"heavy": {"skill": "report", "version": "1.0.0", "autoscaling": {"enabled": False}}},
                "networkPolicy": {"from": [{"namespaceSelector": {}}], "egress": [{"ports": [{"port": 6379}]}]},
            }
        )
        self.assertEqual(self.tokens(), tokens)
        kinds = [it["kind"] for it in self.get("deployments,services,hpa,pdb,networkpolicies")]
        twice = ["Deployment", "Service", "PodDisruptionBudget"] * 2
        self.assertCountEqual(kinds, [*twice, "HorizontalPodAutoscaler", "NetworkPolicy"])
        for deployment in self.get("deployments"):
            template = deployment["spec"]["template"]
            self.admit(template)
        template["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
        with self.assertRaisesRegex(AssertionError, 'violates PodSecurity "restricted'):
            self.admit(template)

        key, registry = Path(self.skillcell("init-keypair").strip()).read_text(), self.root / "registry"
        for skill in ("report", "relay"):
            self.skillcell("publish", f"../skills/{skill}", "--registry", registry)
        self.install(
            {
                "registry": str(registry),
                "trustedKeys": {"acme": key},
                "skills": ["relay@^1"],
                "approvePermissions": True,
                "limits": {"server": {"queue": 1000000}},
                "dedicated": {"heavy": {"skill": "report", "version": "1.0.0"}},
            }
        )
        self.heavy, self.address = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        gateway, heavy = (deployment["spec"]["template"] for deployment in self.get("deployments"))
        for name, template, address in (("heavy", heavy, self.heavy), ("gateway", gateway, self.address)):
            self.admit(template)
            self.rehearse(name, template["spec"], address)
        eventually(
            lambda: "result" in self.invoke("report", {"text": "a"}, Host="skillcell.skills.svc:3001", **self.owner)
        )
        self.assertIn('"outcome":"OK"', (self.root / "heavy/state/home/audit.jsonl").read_text())
        self.assertIn(b'"relay"', fetch(f"http://{self.address}/v1/skills", headers=self.owner))
        eventually(lambda: '"event":"end"' in (self.root / "skillcell.log").read_text())

    def test_systemd_accepts_the_unit(self) -> None:
        unit = (REPOSITORY / "deploy/skillcell.service").read_text().replace("/usr/local/bin/skillcell", PROGRAM)
        words = ["systemd-analyze", "verify", self.write("skillcell.service", unit)]
        ran = subprocess.run(words, capture_output=True, text=True, check=False)
        self.assertEqual((ran.returncode, ran.stdout + ran.stderr), (0, ""))
