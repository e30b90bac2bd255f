package web

import (
	"cmp"
	"strings"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Start is the first run's page.
type Start struct {
	APIURL string
	// Once makes a form that is sent twice start one sandbox.
	Once string
	// Sandbox and Key are set once they have been made.
	Sandbox *hutchv1.Sandbox
	Key     string
}

// snippet is a whole program that starts a sandbox, runs a command in it and ends it.
type snippet struct{ id, language, how, setup, code string }

func (s Start) snippets() []snippet {
	fill := strings.NewReplacer("{url}", s.APIURL, "{key}", cmp.Or(s.Key, "YOUR_API_KEY")).Replace
	return []snippet{
		{"python", "Python", "Install the SDK from a clone of Hutch's repository. It needs Python 3.10 or later.", "pip install ./sdk/python", fill(pythonSnippet)},
		{"typescript", "TypeScript", "There is nothing to install. It is valid JavaScript too: save it as start.mjs, and run it with Node 18 or later.", "node start.mjs", fill(typeScriptSnippet)},
		{"curl", "curl", "Paste this into a shell. Every call of the API is a POST of JSON.", "", fill(curlSnippet)},
	}
}

const pythonSnippet = `from hutch import Sandbox

with Sandbox.create(
    url="{url}",
    api_key="{key}",
) as sb:
    print(sb.exec("echo Hello from $(uname)").stdout, end="")`

const typeScriptSnippet = `const url = "{url}";
const key = "{key}";

async function hutch(method = "", request = {}) {
  const response = await fetch(url + "/hutch.v1." + method, {
    method: "POST",
    headers: { Authorization: "Bearer " + key, "Content-Type": "application/json" },
    body: JSON.stringify(request),
  });
  const answer = JSON.parse(await response.text());
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

const { id: sandboxId } = await hutch("SandboxService/CreateSandbox");
try {
  const command = { shell: "echo Hello from $(uname)" };
  const { stdout } = await hutch("ProcessService/Exec", { sandboxId, command });
  console.log(atob(stdout).trim());
} finally {
  await hutch("SandboxService/TerminateSandbox", { sandboxId });
}`

const curlSnippet = `key={key}
call() {
  curl -sS "{url}/hutch.v1.$1" -d "$2" \
    -H "Authorization: Bearer $key" -H "Content-Type: application/json"
}
field() { sed -E 's/.*"'"$1"'": *"([^"]*)".*/\1/'; }

id=$(call SandboxService/CreateSandbox '{}' | field id)
call ProcessService/Exec '{"sandboxId": "'"$id"'", "command": {"shell": "echo Hello from $(uname)"}}' |
  field stdout | base64 -d
call SandboxService/TerminateSandbox '{"sandboxId": "'"$id"'"}' >/dev/null`
