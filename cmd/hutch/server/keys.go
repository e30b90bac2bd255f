package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/cmd/hutch/cli"
	"hutch.dev/hutch/controlplane"
)

// shownItems bounds a list in what a command prints for people. With --json, all are there.
const shownItems = 20

func keyCommands() []*cobra.Command {
	return []*cobra.Command{rotateKeysCommand(), keyStatusCommand(), retireKeysCommand(), replaceAuthorityCommand()}
}

func addWait(cmd *cobra.Command, wait *time.Duration) *cobra.Command {
	cmd.Flags().DurationVar(wait, "wait", 10*time.Second, "how long to wait for the replicas")
	return cmd
}

func rotateKeysCommand() *cobra.Command {
	var wait time.Duration
	return addWait(planeCommand("rotate-keys", "Add a generation to the key file, and use it as soon as every replica has that file",
		func(ctx context.Context, plane *controlplane.Plane, _ []string) error {
			done, err := plane.RotateKeys(ctx, wait)
			if err != nil {
				return err
			}
			return cli.PrintResult(done, fmt.Sprintf("Generation %d of the keys is active. Back the key file up now: the database needs it from here on.\n"+
				"The audit key is now %s.\nAll that was made before still works, and so do the former keys, until `hutch admin retire-keys`.", done.Generation, done.AuditKey))
		}), &wait)
}

func keyStatusCommand() *cobra.Command {
	return planeCommand("key-status", "Show which generations of the keys are in use, and what depends on the former ones",
		func(ctx context.Context, plane *controlplane.Plane, _ []string) error {
			s, err := plane.KeyStatus(ctx)
			if err != nil {
				return err
			}
			return cli.PrintResult(s, describeKeys(s))
		})
}

func retireKeysCommand() *cobra.Command {
	var wait time.Duration
	var sure bool
	cmd := planeCommand("retire-keys", "Refuse all generations of the keys before the active one, and take them out of the key file",
		func(ctx context.Context, plane *controlplane.Plane, _ []string) error {
			if !sure {
				s, err := plane.KeyStatus(ctx)
				if err != nil {
					return err
				} else if len(s.Former) > 0 {
					return errors.New("this can't be undone: add --yes to go ahead. It would end:" + describeEnding(s.Ending))
				}
			}
			done, err := plane.RetireKeys(ctx, wait)
			if err != nil {
				return err
			}
			text := "The key file no longer has the retired keys. Copy it to every replica.\n" +
				"Backups from before need them, so the file as it was is in " + done.Kept + ": move that to where you keep keys."
			if len(done.Generations) > 0 {
				text = fmt.Sprintf("Retired: generation %s. That has ended:%s\n%s", numbers(done.Generations), describeEnding(done.Ended), text)
			}
			return cli.PrintResult(done, text)
		})
	cmd.Flags().BoolVar(&sure, "yes", false, "go ahead")
	return addWait(cmd, &wait)
}

func replaceAuthorityCommand() *cobra.Command {
	var sure bool
	cmd := planeCommand("replace-authority", "Put a new certificate authority in the key file, after which every node needs a new identity",
		func(ctx context.Context, plane *controlplane.Plane, _ []string) error {
			if !sure {
				return errors.New("a replica that starts with the new authority reaches no node until that has joined again: add --yes to go ahead")
			}
			kept, err := plane.ReplaceAuthority(ctx)
			if err != nil {
				return err
			}
			return cli.PrintResult(map[string]any{"kept": kept}, "The key file has a new authority, and the file as it was is in "+kept+".\n"+
				"Copy it to every replica and restart them. Then give each node a new identity, within its lease.")
		})
	cmd.Flags().BoolVar(&sure, "yes", false, "go ahead")
	return cmd
}

func numbers(all []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(all), "[]"), " ", ", ")
}

// tally is an indented list that leaves out what there is none of.
type tally struct{ strings.Builder }

func (t *tally) add(what string, count int64) {
	if count > 0 {
		fmt.Fprintf(t, "\n  %s: %d", what, count)
	}
}

func (t *tally) list(what string, items []string) {
	t.add(what, int64(len(items)))
	for _, item := range items[:min(len(items), shownItems)] {
		t.WriteString("\n    " + item)
	}
	if len(items) > shownItems {
		t.WriteString("\n    and more, which --json lists")
	}
}

func describeKeys(s controlplane.KeyStatus) string {
	var t tally
	fmt.Fprintf(&t, "Generation %d is active, since %s.", s.Active, s.Since.UTC().Format(time.RFC3339))
	if s.Next > 0 {
		fmt.Fprintf(&t, "\nGeneration %d is in the key file. Once every replica has it, `hutch admin rotate-keys` makes it active.", s.Next)
	}
	fmt.Fprintf(&t, "\nReplicas: %d", len(s.Replicas))
	for _, r := range s.Replicas {
		if fmt.Fprintf(&t, "\n  %s uses generation %d", r.Name, r.Active); s.Next > 0 && r.HasNewest {
			fmt.Fprintf(&t, ", and has %d", s.Next)
		} else if s.Next > 0 {
			fmt.Fprintf(&t, ", and lacks %d", s.Next)
		}
	}
	if s.OlderRelease {
		t.WriteString("\nA replica of an older Hutch is connected too. No rotation begins until it has gone.")
	}
	if len(s.Former) == 0 {
		return t.String() + "\nNo former generation is accepted."
	}
	fmt.Fprintf(&t, "\nStill accepted: generation %s.", numbers(s.Former))
	if s.Sealed != (controlplane.SealedUnder{}) {
		t.WriteString("\nSealed under it, which `hutch admin retire-keys` moves first:")
		t.add("Orgs' keys", int64(s.Sealed.OrgKeys))
		t.add("Two-step keys", int64(s.Sealed.TwoStepKeys))
		t.add("ACME's files", int64(s.Sealed.ACMEFiles))
		t.add("Audit chains", int64(s.Sealed.AuditChains))
	}
	return t.String() + "\nRetiring it would end:" + describeEnding(s.Ending)
}

func describeEnding(e controlplane.EndingUnder) string {
	var t tally
	var credentials []string
	for _, c := range e.Credentials {
		used := "never used"
		if c.LastUsedAt != nil {
			used = "last used " + c.LastUsedAt.UTC().Format(time.DateOnly)
		}
		credentials = append(credentials, fmt.Sprintf("%s %s %q of %q in org %s, %s", c.Kind, c.ID, c.Name, c.Email, c.OrgID, used))
	}
	t.list("Keys and tokens that were not used since the rotation", credentials)
	t.add("Sessions that were not used since the rotation", e.Sessions)
	t.add("Accounts whose recovery codes are from before it", e.RecoveryCodes)
	t.add("Mailed links and half-done sign-ins", e.Tickets)
	t.add("Requests for approval, which are then asked again", e.Approvals)
	t.add("Previews' links", e.PreviewLinks)
	t.add("Sandboxes with tokens of E2B's clients", e.Passes)
	t.list("Audit chains that were tampered with, and then can't be mended", e.TamperedChains)
	return t.String() + "\n  Any sandbox token, volume token or preview's cookie from before the rotation, and the SSH host key"
}
