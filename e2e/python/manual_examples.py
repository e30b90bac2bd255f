"""What becomes of each fenced block of the README and the manual. test_manual.py fails for one that is not here."""

from dataclasses import dataclass, field


@dataclass
class Example:
    """A page's blocks in one language that start with some text. A block belongs to the first that fits."""

    page: str
    language: str
    start: str


@dataclass
class Run(Example):
    """test_manual.py runs it, and fails if any of its commands does."""

    # A pattern for what it prints, together with what `after` does.
    prints: str
    before: str = ""
    after: str = ""
    # What takes the place of its placeholders and its made-up addresses.
    fill: dict[str, str] = field(default_factory=dict)
    # The starts of the lines that are not run, each with the reason.
    without: dict[str, str] = field(default_factory=dict)
    in_sandbox: bool = False


@dataclass
class Elsewhere(Example):
    """Another test reads it from the page, and runs it."""

    # As FILE::NAME.
    test: str
    # How that file names the page, if not by its path.
    naming: str = ""


@dataclass
class NotRun(Example):
    """In a shell's block, the CLI must still know each `hutch` command and its flags."""

    reason: str


NEWCOMER, DIST = "e2e/python/test_newcomer.py::", "e2e/python/test_dist.py::"
README = NEWCOMER + "test_from_the_printed_link_to_a_sandbox"
SELF_HOSTING = "e2e/python/test_self_hosting.py::"
WALK = SELF_HOSTING + "test_the_manual_leads_to_a_sandbox_and_a_preview_under_tls"
PLANS = "internal/plan/plan_test.go::TestTheManualsFilesAreSafeToCopy"
TOOLS = "e2e/python/test_tools.py::test_the_manuals_loops"
LOGIN = {"hutch login": "It waits for a person. The operator's token stands in"}
FORMAT = "It shows a format, and is no program"
SERVER = "It starts a server for a domain of the reader's"

# For shell scripts. `call` makes a call of the API as the operator, and `pending` has an action wait for an approval.
PRELUDE = r"""
call() {
  curl -sS --fail-with-body -H "Authorization: Bearer ${as:-$HUTCH_TOKEN}" -H 'Content-Type: application/json' \
    -d "$2" "$HUTCH_URL/hutch.v1.$1"
}
new_key() { call CredentialService/CreateCredential '{"kind": "key", "name": "another"}' | jq -r .credential.id; }
pending() {
  as=$HUTCH_API_KEY call ProcessService/Exec '{"sandboxId": "'$id'", "command": {"shell": "'$1'"}}' 2>/dev/null |
    jq -r '.details[0].debug.approvalId' || :
}
"""
SANDBOX = "id=$(hutch sandbox create --metadata run=42)\n"
AS_PERSON = "export HUTCH_API_KEY=$HUTCH_TOKEN\n"
WEB_SERVER = (
    "hutch sandbox exec $id -- sh -c 'echo Hello >index.html; python3 -m http.server 3000 >/dev/null 2>&1 &"
    " until curl -s localhost:3000 >/dev/null; do sleep 0.05; done'\n"
)
ASKS = "{version: 1, rules: [{name: asks, action: process.exec, tier: approval_required}]}"

EXAMPLES = [
    NotRun("README.md", "sh", "sudo env", "These are the tasks that run the tests, and the server that they start"),
    NotRun("README.md", "sh", "python3 -m venv", "test_newcomer.py installs the SDK in the same way"),
    Elsewhere("README.md", "python", 'from hutch import Sandbox\n\nwith Sandbox.create(template="base"', README),
    Elsewhere("README.md", "text", "pip exits with", README),
    *(
        Elsewhere(f"docs/{page}.md", "python", "", NEWCOMER + "test_the_manuals_python_examples", f'("{page}", ')
        for page in ("python", "access", "network", "secrets", "templates", "lifecycle", "workspaces")
    ),
    Run(
        "docs/access.md",
        "sh",
        "hutch key create",
        "ci",
        before="hutch project create staging",
        fill={" ID ": " $(hutch key ls --project staging --json | jq -rs '.[-1].id') "},
    ),
    Run(
        "docs/api.md",
        "sh",
        "call()",
        r'Linux\n.*"name": ?"README.md".*"state": ?"terminated"',
        before="echo hi >README.md",
    ),
    Elsewhere("docs/approvals.md", "python", "", "e2e/python/test_approvals.py::test_the_manuals_example"),
    Run(
        "docs/approvals.md",
        "sh",
        "hutch approvals",
        "approved.*rejected|rejected.*approved",
        before=f"{SANDBOX}echo '{ASKS}' >asks.yaml; hutch policy apply asks.yaml\n"
        "other=$id\n" + SANDBOX + "a=$(pending one) b=$(pending two) c=$(id=$other pending three)",
        fill={"ID --for": "$b --for", "ID --reason": "$c --reason", " ID": " $a"},
        after="hutch approvals --state all",
    ),
    Run(
        "docs/audit.md",
        "sh",
        "hutch audit ls",
        "sandbox.create",
        before=SANDBOX,
        after="test -s receipt.json; grep -o sandbox.create trail.jsonl",
        without={"hutch audit tail": "It never ends"},
    ),
    Elsewhere(
        "docs/audit.md",
        "python",
        "import os\nfrom hutch import Audit",
        "e2e/python/test_audit.py::test_the_manuals_example",
    ),
    NotRun("docs/audit.md", "sh", "psql", "It needs a database server of the reader's"),
    NotRun("docs/audit.md", "text", "hutch-checkpoint", FORMAT),
    NotRun("docs/billing.md", "sh", "", "It needs Stripe. e2e/billing has the commands, against a stand-in"),
    Elsewhere("docs/billing.md", "yaml", "", PLANS, '"billing"'),
    Elsewhere(
        "docs/browser.md",
        "python",
        "from hutch import Sandbox\nfrom playwright",
        "e2e/python/browser_template.py::test_the_manuals_example",
    ),
    NotRun(
        "docs/browser.md",
        "sh",
        "sudo hutch admin build-base",
        "It takes minutes. `./task test:browser-template` does it",
    ),
    Run("docs/code.md", "python", "from hutch import Sandbox", r"42\n.*PNG.*\n\['city', 'people'\]"),
    Run("docs/code.md", "python", "with Sandbox", r"5\nFalse\ntimed_out\n1", before="from hutch import Sandbox"),
    NotRun("docs/code.md", "dockerfile", "", "TestATemplateThatIsBuiltOnPythonHasKernels in e2e/code builds the like"),
    Elsewhere("docs/cli.md", "sh", "", "e2e/cli/manual_test.go::TestTheManualsExamples"),
    NotRun("docs/errors.md", "json", "", FORMAT),
    Elsewhere("docs/go.md", "sh", "go mod edit", DIST + "test_go_git"),
    Elsewhere("docs/go.md", "go", "package main", DIST + "test_go_git"),
    Elsewhere("docs/install.md", "sh", "pip install", DIST + "test_python"),
    NotRun(
        "docs/install.md",
        "sh",
        "sudo apt install",
        "It changes the host. test_dist.py installs both into roots of their own",
    ),
    NotRun("docs/install.md", "sh", "./task build", "It changes the host. test_dist.py installs the same two files"),
    NotRun("docs/install.md", "sh", "limactl", "It needs macOS"),
    NotRun("docs/install.md", "ini", "[wsl2]", "It needs Windows"),
    Run("docs/failures.md", "python", "from hutch import Sandbox", r"^None None\n$"),
    Run("docs/lifecycle.md", "sh", "curl --unix-socket", "children|forks", in_sandbox=True),
    NotRun("docs/lifecycle.md", "sh", "HUTCH_TEST_CYCLES", "It is a test that takes most of an hour"),
    Run(
        "docs/operator.md",
        "sh",
        "hutch login",
        "Acme.*Phishing",
        before="""call OrgService/RenameOrg '{"name": "Acme"}' >/dev/null""",
        after="hutch admin suspensions; hutch admin unsuspend Acme; hutch admin set-plan Acme unlimited",
        without=LOGIN | {"hutch admin credit": "It needs Stripe"},
    ),
    Run(
        "docs/placement.md",
        "sh",
        "HUTCH_API_KEY=",
        "gvisor",
        after=AS_PERSON + "hutch placement floor none --template base",
        without={"hutch sandbox create": "This node has the kernel runtime"},
    ),
    Run(
        "docs/placement.md",
        "sh",
        "hutch admin set-node --keys keys.json one --label",
        "[a-z0-9]{20}",
        # A replica reads the nodes again every so often.
        fill={" one ": " dev ", "old\n": "old\nuntil hutch placement show | grep zone=eu-1; do sleep 0.1; done\n"},
    ),
    Run("docs/placement.md", "sh", "hutch admin set-node --keys keys.json one --cap", "", fill={" one ": " dev "}),
    Run(
        "docs/placement.md",
        "sh",
        "hutch admin cordon",
        "up,cordoned",
        fill={" one": " dev"},
        without={"hutch admin drain": "There is no other node"},
    ),
    Run("docs/plans.md", "sh", "hutch login", "sandboxes", before="hutch project create ci", without=LOGIN),
    Run("docs/plans.md", "sh", "hutch quota cap --key", "", before="KEY_ID=$(new_key)"),
    Run("docs/plans.md", "sh", "hutch admin plans-file", "plans:", after="cat plans.yaml"),
    Elsewhere(
        "docs/monitoring.md",
        "yaml",
        "",
        "infra/monitoring/monitoring_test.go::TestTheManualsConfigurationLoadsTheRules",
    ),
    Elsewhere("docs/plans.md", "yaml", "", PLANS, '"plans"'),
    Elsewhere(
        "docs/policy.md",
        "yaml",
        "version: 1\nrules:\n  - name: main-asks",
        "internal/policy/manual_test.go::TestTheManualHasEveryActionAndAValidExample",
    ),
    Run(
        "docs/policy.md",
        "sh",
        "hutch policy check",
        "main-asks",
        before="cp page.yaml policy.yaml",
        after="hutch policy show",
    ),
    NotRun("docs/policy.md", "", "! [remote rejected]", "It is what git prints"),
    Run(
        "docs/previews.md", "python", "from hutch import Sandbox", r"^http\S+\nhttp\S+\?\S+\n$", after="sb.terminate()"
    ),
    Run(
        "docs/previews.md",
        "python",
        "sb.expose(3000",
        r"^http\S+\?\S+\n$",
        before="from hutch import Sandbox\nsb = Sandbox.create()",
        after="sb.terminate()",
    ),
    Run(
        "docs/previews.md",
        "sh",
        "hutch preview ls",
        "3000.*Hello",
        before=f"{SANDBOX}{WEB_SERVER}url=$(hutch expose $id 3000)",
    ),
    Run("docs/previews.md", "sh", "hutch preview settings", "auth.test/check", fill={"auth.example.com": "auth.test"}),
    NotRun("docs/rates.md", "", "HTTP/1.1 429", FORMAT),
    Elsewhere("docs/rates.md", "yaml", "addresses:", "internal/plan/plan_test.go::TestTheManualsRatesForAddresses"),
    NotRun("docs/runtimes.md", "sh", "", "It installs programs on the host, or runs the KVM lab"),
    Run("docs/sandboxes.md", "sh", "hutch sandbox rm", "^[a-z0-9]{20}", before=SANDBOX),
    Run("docs/sandboxes.md", "sh", "hutch sandbox metrics", "(?i)cpu", before=SANDBOX, fill={" ID": " $id"}),
    Run(
        "docs/sandboxes.md",
        "sh",
        "hutch sandbox timeline",
        "uname",
        before=SANDBOX + "hutch sandbox exec $id -- uname",
        fill={" ID": " $id"},
    ),
    Run(
        "docs/secrets.md",
        "sh",
        "hutch secret oauth",
        "oauth.test/authorize",
        before=AS_PERSON,
        fill={"https://example.com": "https://oauth.test", "/revoke\n": "/revoke <<<secret\n"},
    ),
    Elsewhere("docs/self-hosting.md", "sh", "sudo apt install", WALK),
    Elsewhere("docs/self-hosting.md", "sh", "hutch login", WALK),
    Elsewhere("docs/configuration.md", "yaml", "", SELF_HOSTING + "test_the_manuals_configuration"),
    Elsewhere("docs/configuration.md", "sh", "", SELF_HOSTING + "test_the_manuals_configuration"),
    Elsewhere("docs/configuration.md", "text", "", SELF_HOSTING + "test_the_manuals_configuration"),
    NotRun(
        "docs/self-hosting.md",
        "sh",
        "export HUTCH_DATABASE_URL",
        "It needs several hosts. e2e/survival sets up the same",
    ),
    NotRun("docs/keys.md", "sh", "hutch admin rotate-keys", "It would end others' tokens. e2e/survival runs the same"),
    Run(
        "docs/backup.md",
        "sh",
        "hutch admin backup",
        "Backed up to backup.*The backup is intact",
        fill={"--keys keys.json": "--keys keys.json --store $STORE"},
    ),
    NotRun("docs/backup.md", "sh", "export HUTCH_DATABASE_URL", "It needs a second database. e2e/survival has one"),
    Run("docs/self-hosting.md", "sh", "hutch admin grant", "10.20.0.0/16", fill={"ORG_ID": "$HUTCH_ORG"}),
    NotRun("docs/nodes.md", "sh", "hutch admin join-token", "It needs another host. e2e/survival does the same"),
    NotRun("docs/nodes.md", "sh", "hutch admin revoke-node", "It would shut out the only node. e2e/survival does it"),
    NotRun("docs/sign-in.md", "sh", "export HUTCH_OIDC", SERVER),
    NotRun(
        "docs/sign-in.md", "sh", "hutch sso", "It needs a provider, and a person to sign in. test_identity.py has both"
    ),
    NotRun("docs/sign-in.md", "sh", "hutch login", "It waits for a person. test_identity.py is one"),
    Run(
        "docs/sinks.md",
        "sh",
        "export HUTCH_TOKEN",
        "whsec_.*approvers",
        before="echo https://slack.test/hook >slack-url.txt",
        fill={"example.com": "siem.test"},
        after="for sink in siem on-call approvers; do hutch sink rm $sink; done",
        without={"export HUTCH_TOKEN": "It is set"},
    ),
    NotRun("docs/sinks.md", "json", "", FORMAT),
    Run(
        "docs/sinks.md",
        "python",
        "from standardwebhooks",
        "^second\n$",
        before="""
import datetime, json, sys, standardwebhooks
secret, trail, last_seq, now = "whsec_c2VjcmV0", sys.stdout, 1, datetime.datetime.now(datetime.timezone.utc)
body = json.dumps({"type": "dev.hutch.audit.records", "data": {"first_seq": 1, "lines": ["first", "second"]}})
headers = {"webhook-id": "a", "webhook-timestamp": str(int(now.timestamp()))}
headers["webhook-signature"] = standardwebhooks.Webhook(secret).sign("a", now, body)
""",
    ),
    NotRun(
        "docs/sinks.md", "sh", "hutch sink add s3", "It needs AWS. e2e/sinks has the sink, against another S3 server"
    ),
    NotRun("docs/sinks.md", "sh", "aws s3", "It needs AWS"),
    NotRun("docs/sinks.md", "sh", "HUTCH_SMTP_PASSWORD", SERVER),
    NotRun("docs/ssh.md", "console", "$ hutch forward", "It never ends. e2e/ssh has the command"),
    Run(
        "docs/ssh.md",
        "sh",
        'hutch ssh "$id"',
        r"\.bashrc",
        before=SANDBOX,
        without={"hutch ssh -t": "It needs a terminal, and never ends"},
    ),
    Run(
        "docs/ssh.md",
        "sh",
        "hutch ssh --config",
        "copied",
        # OpenSSH takes the home directory from /etc/passwd.
        before=SANDBOX + "mkdir .ssh src; echo copied >src/file\n"
        'for p in ssh scp sftp; do eval "$p() { command $p -F ~/.ssh/config \\"\\$@\\"; }"; done',
        after="hutch sandbox exec $id -- cat src/file",
        without={"ssh -N": "It never ends"},
    ),
    Run(
        "docs/store.md",
        "sh",
        "hutch admin collect",
        "",
        fill={"--keep-cached": "--store $STORE --keep-cached"},
        without={"hutch admin shred": "It would destroy the org that the other examples use"},
    ),
    NotRun("docs/store.md", "sh", "hutch template export", "It would replace this host's own base template"),
    Run(
        "docs/suspension.md",
        "sh",
        "hutch login https://hutch.example.com --scope org",
        "deleting branches",
        before="key=$(new_key)",
        fill={"KEY_ID": "$key", "[--all]": "--all"},
        without=LOGIN,
    ),
    Run(
        "docs/suspension.md",
        "python",
        "from hutch import Suspensions",
        "deleting branches",
        before="import os; del os.environ['HUTCH_API_KEY']",
    ),
    NotRun("docs/suspension.md", "sh", "hutch login", "It is a synopsis"),
    Elsewhere("docs/suspension.md", "yaml", "", PLANS, '"suspension"'),
    NotRun("docs/suspension.md", "sh", "hutch admin flags", "It is a synopsis, and needs a flag to have been raised"),
    Run("docs/suspension.md", "sh", "hutch admin trace", "", fill={"[--within 1h]": "--within 1h"}),
    Run(
        "docs/teams.md",
        "sh",
        "hutch member invite",
        "production.*approver",
        after="hutch project ls; hutch role ls",
        without={"hutch member set": "She has to accept first", "hutch member rm": "She has to accept first"},
    ),
    Run(
        "docs/templates.md",
        "sh",
        "hutch sandbox create --image",
        "agent +v1",
        before="printf 'FROM scratch\\nCOPY Dockerfile /\\n' >Dockerfile",
        after="hutch template ls",
        without={"hutch sandbox create --image": "It needs Docker Hub"},
    ),
    Run(
        "docs/templates.md",
        "sh",
        "printf",
        "GHCR",
        before="REGISTRY_USER=ada REGISTRY_TOKEN=her-token",
        after="hutch secret ls",
        without={"hutch sandbox create": "It needs ghcr.io"},
    ),
    NotRun("docs/tls.md", "sh", "", SERVER + ". e2e/https has both ways"),
    Elsewhere("docs/e2b.md", "python", "from e2b", "e2e/e2b/python/test_manual.py::test_the_manuals_program"),
    Elsewhere("docs/e2b.md", "yaml", "version: 1", "e2e/e2b/python/test_smolagents.py::test_the_same_agent"),
    Elsewhere("docs/tools.md", "python", "import os", TOOLS, 'manual_block("python")'),
    Elsewhere("docs/tools.md", "ts", "import Anthropic", TOOLS, "manual.js"),
    Elsewhere("docs/typescript.md", "ts", "", "e2e/typescript/manual.test.js::the manual's examples"),
    Elsewhere(
        "docs/typescript.md",
        "js",
        'import { Sandbox } from "hutch/browser"',
        "e2e/python/test_typescript.py::test_in_a_browser",
    ),
    Run("docs/usage.md", "sh", "hutch usage", "day,", after="cat usage.csv"),
    Elsewhere("docs/usage.md", "yaml", "", PLANS, '"usage"'),
    Run(
        "docs/workspaces.md",
        "sh",
        "hutch workspace push",
        "[0-9a-f]{7}",
        before="id=$(hutch sandbox create --workspace report); hutch sandbox exec $id -- touch /workspace/a\n"
        "hutch sandbox rm $id; printf her-token | hutch secret set GITHUB_TOKEN --host github.com",
    ),
    NotRun("docs/kubernetes.md", "sh", "./task images", "`./task test:chart` and `test:release` run their scripts"),
    Elsewhere("docs/kubernetes.md", "yaml", "", "e2e/python/test_chart.py::test_helm_lints_it"),
    Elsewhere("docs/kubernetes.md", "sh", "", "e2e/python/chart_on_a_cluster.py::test_the_manuals_steps"),
    Elsewhere("docs/releases.md", "sh", "cosign", "e2e/python/release.py::test_the_manuals_steps_verify_it"),
    NotRun("docs/releases.md", "sh", "export HUTCH_VULN_DB", "release.py gives it a database of the test's own"),
    # Last, as it leaves a node that doesn't answer.
    Run(
        "docs/placement.md",
        "sh",
        "hutch admin add-node",
        "two",
        fill={" one ": " dev ", "ORG_ID": "$HUTCH_ORG", "node-two.example.com:8443": "127.0.0.1:1"},
    ),
]
