package policy

// Type is an attribute's.
type Type int

// The types.
const (
	Text Type = iota
	Number
	Flag
	Texts
	// Refs is a list of objects with name, old and new (Text), and create and delete (Flag).
	Refs
)

// Spec describes an action.
type Spec struct {
	Attributes map[string]Type
	// OnNode means that a sandbox's node sees it.
	OnNode bool
	// Reads means that it changes nothing.
	Reads bool
	// RunsCommands means that it is another way to what process.exec does.
	RunsCommands bool
}

// The actions that a node sees.
const (
	EgressConnect = "egress.connect"
	EgressHTTP    = "egress.http"
	GitPush       = "git.push"
	SecretUse     = "secret.use"
)

// Exec is the action of a command.
const Exec = "process.exec"

type attributes = map[string]Type

var (
	reads      = Spec{Reads: true}
	named      = Spec{Attributes: attributes{"name": Text}}
	readsNamed = Spec{Attributes: named.Attributes, Reads: true}
	file       = Spec{Attributes: attributes{"path": Text, "user": Text}}
	readsFile  = Spec{Attributes: file.Attributes, Reads: true}
	inVolume   = Spec{Attributes: attributes{"name": Text, "path": Text, "operation": Text}}
	template   = Spec{Attributes: attributes{"template": Text}}
	snapshot   = Spec{Attributes: attributes{"snapshot": Text}}
	workspace  = Spec{Attributes: attributes{"workspace": Text}}
	revision   = Spec{Attributes: workspace.Attributes, Reads: true}
	command    = attributes{"command": Text, "user": Text, "cwd": Text, "env": Texts}
)

// Catalogue has every action that a policy governs. docs/policy.md lists them.
var Catalogue = map[string]Spec{
	EgressConnect: {OnNode: true, Attributes: attributes{"host": Text, "port": Number, "protocol": Text}},
	EgressHTTP: {OnNode: true, Attributes: attributes{
		"host": Text, "port": Number, "method": Text, "path": Text, "query": Text, "tls": Flag, "secrets": Texts,
	}},
	GitPush:   {OnNode: true, Attributes: attributes{"host": Text, "repository": Text, "refs": Refs}},
	SecretUse: {OnNode: true, Attributes: attributes{"name": Text, "host": Text, "method": Text, "path": Text}},

	Exec:             {Attributes: command},
	"terminal.open":  {Attributes: command, RunsCommands: true},
	"process.stdin":  {Attributes: attributes{"command": Text, "bytes": Number}, RunsCommands: true},
	"code.run":       {Attributes: attributes{"command": Text, "language": Text}, RunsCommands: true},
	"ssh.connect":    {Attributes: attributes{"command": Text, "user": Text}, RunsCommands: true},
	"code.context":   {Attributes: attributes{"operation": Text, "command": Text, "language": Text}},
	"process.signal": {Attributes: attributes{"signal": Text}},
	"process.resize": {}, "process.attach": reads, "process.list": reads,
	"preview.share": {Attributes: attributes{"port": Number, "share": Text}}, "preview.list": reads,
	"port.forward": {Attributes: attributes{"port": Number}},

	"files.write": file, "files.write_tree": file, "files.mkdir": file, "files.change": file,
	"files.move":   {Attributes: attributes{"path": Text, "user": Text, "destination": Text}},
	"files.remove": {Attributes: attributes{"path": Text, "user": Text, "recursive": Flag}},
	"files.read":   readsFile, "files.read_tree": readsFile, "files.stat": readsFile, "files.list": readsFile, "files.watch": readsFile,

	"sandbox.create": {Attributes: attributes{
		"template": Text, "image": Text, "snapshot": Text, "workspace": Text, "vcpu": Number, "memory_mib": Number, "disk_mib": Number,
		"timeout_seconds": Number, "min_tier": Text, "env": Texts, "inherit_secrets": Flag, "fork_budget": Number, "checkpoint_seconds": Number,
	}},
	"sandbox.fork":          {Attributes: attributes{"count": Number, "inherit_secrets": Flag, "from_inside": Flag}},
	"sandbox.roll_back":     {Attributes: attributes{"snapshot": Text, "inherit_secrets": Flag}},
	"sandbox.restore":       {Attributes: attributes{"inherit_secrets": Flag}},
	"sandbox.set_timeout":   {Attributes: attributes{"timeout_seconds": Number}},
	"sandbox.set_retention": {Attributes: attributes{"retention_seconds": Number}},
	"sandbox.terminate":     {Attributes: attributes{"discard": Flag}},
	"sandbox.pause":         {}, "sandbox.resume": {}, "sandbox.get": reads, "sandbox.list": reads, "sandbox.receipt": reads,
	"sandbox.metrics": reads, "sandbox.timeline": reads,
	"sandbox.token": {Attributes: attributes{"lifetime_seconds": Number, "scopes": Texts}},

	"snapshot.create": named, "snapshot.delete": snapshot, "snapshot.get": reads, "snapshot.list": reads,
	"volume.create": named, "volume.delete": named, "volume.get": readsNamed, "volume.list": reads, "volume.token": named,
	"volume.write": inVolume, "volume.read": {Attributes: inVolume.Attributes, Reads: true},

	"workspace.create": named, "workspace.delete": named, "workspace.restore": workspace, "workspace.push": workspace,
	"workspace.commit": {Attributes: attributes{"force": Flag}},
	"workspace.get":    readsNamed, "workspace.list": reads,
	"workspace.log": revision, "workspace.list_files": revision, "workspace.diff": revision, "workspace.read": revision,

	"network.update":     {Attributes: attributes{"mode": Text, "allow": Texts}},
	"network.set_policy": {}, "network.get_policy": reads, "network.list_connections": reads,

	"secret.lend": named, "secret.withdraw": named, "secret.put": named, "secret.delete": named,
	"secret.connect": named, "secret.disconnect": named, "secret.list": reads,

	"image.pull":     {Attributes: attributes{"image": Text}},
	"template.build": template, "template.publish": template, "template.tag": template, "template.delete": template, "template.upload": {},
	"template.prepare_build": template,
	"template.cancel_build":  template, "template.get": reads, "template.list": reads, "template.export": {Attributes: template.Attributes, Reads: true},

	"placement.set_min_tier": {}, "placement.get": reads, "quota.set_caps": {}, "quota.get": reads,
	"key.create": named, "token.create": named, "key.list": reads, "token.list": reads, "key.rotate": {}, "token.rotate": {},
}

// Ungoverned are the actions, and the categories, that no policy can hold back: they are how people see and mend one.
var Ungoverned = []string{
	"account", "approval", "audit", "billing", "invitation", "member", "operator", "org", "policy", "project", "role", "sink", "usage", "key.revoke", "token.revoke",
	"preview.open", "preview.unshare", "preview.revoke_link", "ssh.host_key", "suspension",
}
