package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type buildRequest struct {
	FromImage, FromTemplate string
	FromImageRegistry       *registryLogin
	Force                   bool
	Steps                   []buildStep
	StartCmd, ReadyCmd      string
}

type buildStep struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash,omitempty"`
	Force     bool     `json:"force,omitempty"`
	// The client has acted on these itself.
	ForceUpload     bool `json:"forceUpload,omitempty"`
	ResolveSymlinks bool `json:"resolveSymlinks,omitempty"`
	Gzip            bool `json:"gzip,omitempty"`
}

type registryLogin struct {
	Type, Username, Password                      string
	ServiceAccountJSON                            string
	AWSAccessKeyID, AWSSecretAccessKey, AWSRegion string
}

func startBuild(c *call) error {
	v, err := c.version(c.param("template"))
	if err != nil {
		return err
	}
	id := nativeBuild(c.param("build"))
	if err = c.startRecipe(v, id); err == nil {
		return c.reply(http.StatusAccepted, nil)
	}
	// No client tries again, so it would be shown as waiting until it expires.
	if e := fault.From(err); e.RetryAfterSeconds == 0 && !e.Code.Describe().Retryable() && c.who.Can(controlplane.TemplatesWrite) {
		_ = c.plane.DropPendingBuild(controlplane.WithCall(c.step(nil), nil), c.who, v.Name, id)
	}
	return err
}

func (c *call) startRecipe(v controlplane.Version, id string) error {
	var asked buildRequest
	if err := c.read(&asked); err != nil {
		return err
	}
	recipe := controlplane.Recipe{NoCache: asked.Force, Start: asked.StartCmd, Ready: asked.ReadyCmd}
	if err := c.planBase(&recipe, asked); err != nil {
		return err
	}
	// An approver sees a step on each line.
	var shown bytes.Buffer
	lines := json.NewEncoder(&shown)
	lines.SetEscapeHTML(false)
	for i, step := range asked.Steps {
		in, ok := step.instruction()
		if !ok {
			return unsupported(strconv.Quote(step.Type[:min(len(step.Type), 30)])).Because("Step %d has that type and %d arguments.", i+1, len(step.Args))
		}
		recipe.Steps, _ = append(recipe.Steps, in), lines.Encode(step)
	}
	planStartup(&recipe)
	ctx := c.step(&hutchv1.BuildTemplateRequest{
		Name: v.Name, Image: recipe.Image, Template: recipe.Template, Dockerfile: shown.String(), NoCache: asked.Force,
		Start: &hutchv1.TemplateCommand{Shell: asked.StartCmd}, Ready: &hutchv1.TemplateCommand{Shell: asked.ReadyCmd},
	})
	_, err := c.plane.StartRecipe(ctx, c.who, v.Name, id, recipe)
	return err
}

func (s buildStep) instruction() (in controlplane.Instruction, ok bool) {
	count, args := len(s.Args), slices.Concat(s.Args, make([]string, 4))
	switch in.Kind, in.Fresh = strings.ToUpper(s.Type), s.Force; in.Kind {
	case controlplane.StepRun:
		in.Text, in.User = args[0], args[1]
		return in, count == 1 || count == 2
	case controlplane.StepCopy:
		in.Files, in.Source, in.Text, in.User, in.Mode = s.FilesHash, args[0], args[1], args[2], args[3]
		return in, count >= 2 && count <= 4
	case controlplane.StepEnv:
		in.Env = s.Args
		return in, count%2 == 0
	case controlplane.StepWorkDir, controlplane.StepUser:
		in.Text = args[0]
		return in, count == 1 && in.Text != ""
	}
	return in, false
}

// ownImage matches E2B's images that Hutch has as templates.
var ownImage = regexp.MustCompile(`^(?:(?:index\.)?docker\.io/)?e2bdev/(base|code-interpreter)(?::latest)?$`)

func (c *call) planBase(r *controlplane.Recipe, asked buildRequest) (err error) {
	own := ownImage.FindStringSubmatch(asked.FromImage)
	if (asked.FromImage == "") == (asked.FromTemplate == "") {
		return invalid("a build needs exactly one of fromImage and fromTemplate")
	} else if asked.FromImageRegistry != nil && (own != nil || asked.FromImage == "") {
		return unsupported("fromImageRegistry for this base").Because("It is a template, and comes from no registry.")
	} else if own != nil {
		r.Template, r.Builtin = cmp.Or(builtinTemplates[own[1]], nativeInterpreter), true
		return nil
	} else if r.Image = asked.FromImage; r.Image != "" {
		r.Login, err = asked.FromImageRegistry.login()
		return err
	}
	from, err := c.resolve(asked.FromTemplate)
	if err == nil && from.Snapshot != "" {
		return unsupported("fromTemplate with a snapshot").Because("A snapshot is a sandbox's disk, and a build starts from an image's layers.")
	} else if strings.Contains(from.Template, "/") {
		return fault.New(fault.TemplateNotFound, "there is no template %.200q", asked.FromTemplate).Because("Its namespace is not this key's project, %s.", c.project())
	}
	r.Template, r.Builtin = from.Template, from.Template == nativeInterpreter && !strings.Contains(asked.FromTemplate, nativeInterpreter)
	return err
}

func (l *registryLogin) login() (secret.String, error) {
	switch {
	case l == nil:
		return secret.String{}, nil
	case l.Type == "registry" && !strings.Contains(l.Username, ":"):
		return secret.New(l.Username + ":" + l.Password), nil
	case l.Type == "registry":
		return secret.String{}, invalid("a registry's username can't have a colon")
	case l.Type == "gcp": // Google's registries take a service account's key as this user's password.
		return secret.New("_json_key:" + l.ServiceAccountJSON), nil
	}
	return secret.String{}, unsupported("fromImageRegistry of the type " + strconv.Quote(l.Type[:min(len(l.Type), 30)])).
		Remedy("Give the image a username and a password. For ECR, those are AWS and what `aws ecr get-login-password` prints.")
}

var (
	// portCheck is what the clients' helper for a port writes. It needs ss, which few images have, and Hutch's own check doesn't.
	portCheck = regexp.MustCompile(`^\[ -n "\$\(ss -Htuln sport = :([1-9]\d{0,4})\)" \]$`)
	// interpreterStart starts E2B's interpreter. Hutch's template starts its own.
	interpreterStart = regexp.MustCompile(`^(sudo )?/root/\.jupyter/start-up\.sh$`)
)

func planStartup(r *controlplane.Recipe) {
	if r.Builtin && r.Template == nativeInterpreter && interpreterStart.MatchString(r.Start) {
		if r.Start = ""; strings.Contains(r.Ready, ":"+interpreterPort) {
			r.Ready = ""
		}
	}
	if found := portCheck.FindStringSubmatch(r.Ready); found != nil {
		port, _ := strconv.ParseInt(found[1], 10, 32)
		r.Ready, r.ReadyPort = "", int32(port)
	}
}
