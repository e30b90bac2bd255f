package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hutch.dev/hutch/internal/audit"
	hutch "hutch.dev/hutch/sdk/go"
)

func verifyAuditCommand() *cobra.Command {
	var v audit.Verifier
	var kept string
	var onServer bool
	cmd := &cobra.Command{
		Use: "verify [FILE]", Args: cobra.MaximumNArgs(1),
		Short: "Check the org's chain or, without any server, an export or a receipt. FILE may be - for stdin",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			// Changed, so that an unset variable in a script doesn't turn a check off.
			if cmd.Flags().Changed("key") {
				if v.Key, err = audit.ParseKey(v.Key); err != nil {
					return fmt.Errorf("--key: %w", err)
				}
			}
			if cmd.Flags().Changed("checkpoint") {
				if v.Kept, err = readCheckpoint(kept); err != nil {
					return fmt.Errorf("--checkpoint %s: %w", kept, err)
				}
			}
			if onServer && len(args) > 0 {
				return errors.New("--on-server checks the server's own chain, and takes no file")
			} else if len(args) == 0 {
				return asPerson(func(cmd *cobra.Command, client *hutch.Client, _ []string) error {
					if onServer {
						return verifyOnServer(cmd.Context(), client)
					}
					return verifyOnline(cmd.Context(), client, &v)
				})(cmd, args)
			}
			file := os.Stdin
			if args[0] != "-" {
				if file, err = os.Open(args[0]); err != nil {
					return err
				}
				defer file.Close()
			}
			return verifyFile(file, &v)
		},
	}
	cmd.Flags().StringVar(&kept, "checkpoint", "", "a `file` with a checkpoint that you kept, which shows truncation and a rewritten chain")
	cmd.Flags().StringVar(&v.Key, "key", "", "the public key, or keys, that 'hutch audit key' printed")
	cmd.Flags().BoolVar(&v.Partial, "partial", false, "accept an export that begins anywhere or ends unsigned, as a sink's copy may")
	cmd.Flags().BoolVar(&onServer, "on-server", false, "take the server's word, and download nothing")
	for _, other := range []string{"key", "checkpoint", "partial"} {
		cmd.MarkFlagsMutuallyExclusive("on-server", other)
	}
	return cmd
}

// withoutBOM reads a file as Windows may have saved it.
func withoutBOM(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

func readCheckpoint(path string) (*audit.Record, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(withoutBOM(file), audit.MaxLine))
	if err != nil {
		return nil, err
	}
	return audit.ParseCheckpoint(text)
}

const unpinned = "Not proven: whose key that is. Anyone can sign with a key of their own, so pass the one that you trust with --key."

func verifyFile(file io.Reader, v *audit.Verifier) error {
	in := bufio.NewReader(withoutBOM(file))
	if start, _ := in.Peek(256); !audit.IsReceipt(start) {
		report, err := v.Read(in)
		if b, ok := errors.AsType[*audit.Break](err); ok && (b.How == audit.Missing || b.How == audit.Reordered) {
			return fmt.Errorf("%w\n  An export that was filtered is no chain, and looks the same", err)
		} else if err != nil {
			return err
		} else if report.Signed < report.Last && !v.Partial {
			return fmt.Errorf("record %d is missing, or records %d to %d were modified: no checkpoint signs them, and a whole export ends with one\n"+
				"  For a copy that is still growing, as a sink's is, pass --partial", report.Last+1, max(report.Signed+1, report.First), report.Last)
		}
		return printReport(report, v, v.Pinned() != "")
	}
	text, err := io.ReadAll(io.LimitReader(in, audit.MaxLine))
	if err != nil {
		return err
	}
	r, err := audit.VerifyReceipt(text, v.Pinned())
	if err != nil {
		return errors.New(plain(err.Error()))
	} else if asJSON {
		return printJSON(object{"receipt": r, "keyPinned": v.Pinned() != ""})
	}
	fmt.Printf("The receipt of sandbox %s is intact. It covers the chain of org %s up to record %d, and is signed by the key %s.\n",
		plain(r.Sandbox.ID), plain(r.OrgID), r.Chain.Seq, r.Key)
	fmt.Println(plain(strings.Join(append([]string{r.Statement}, r.Gaps...), " ")))
	if v.Pinned() == "" {
		fmt.Println(unpinned)
	}
	noteHandover(v, r.Key)
	return nil
}

// noteHandover is for a signer that is trusted only on the word of a pinned key.
func noteHandover(v *audit.Verifier, signer string) {
	if v.Pinned() != "" && !strings.Contains(v.Pinned(), signer) {
		fmt.Println("The key that you trust has handed over to that one. Whoever has stolen a key can do so too, so ask the operator for the new one, and pass it with --key.")
	}
}

func verifyOnServer(ctx context.Context, client *hutch.Client) error {
	report, err := client.VerifyAudit(ctx, "")
	if err != nil {
		return err
	}
	return PrintResult(report, fmt.Sprintf("The server says that records %d to %d are intact. Without --on-server, that is checked here.", report.First, report.Last))
}

// verifyOnline checks an export here, and so takes the server's word only for its key.
func verifyOnline(ctx context.Context, client *hutch.Client, v *audit.Verifier) error {
	status, err := client.AuditStatus(ctx)
	pinned := v.Pinned() != ""
	if err == nil && !pinned {
		v.Key, err = client.AuditKeys(ctx)
	}
	if err != nil {
		return err
	}
	export, writer := io.Pipe()
	defer export.Close()
	go func() { writer.CloseWithError(client.ExportAudit(ctx, hutch.AuditFilter{}, "jsonl", writer)) }()
	report, err := v.Read(export)
	if err := heed(status, err); err != nil {
		return err
	} else if report.Signed < report.Last || report.Last < status.Last {
		return fmt.Errorf("the chain was truncated: it does not end with a new checkpoint, but at record %d", report.Last)
	}
	return printReport(report, v, pinned)
}

func printReport(r audit.Report, v *audit.Verifier, pinned bool) error {
	if asJSON {
		return printJSON(object{
			"orgId": r.OrgID, "first": r.First, "last": r.Last, "signed": r.Signed, "key": r.Key, "keyPinned": pinned, "matchesCheckpoint": v.Kept != nil,
		})
	}
	if r.Signed > 0 {
		fmt.Printf("Records %d to %d of org %s are intact, and signed by the key %s.\n", r.First, r.Signed, plain(r.OrgID), r.Key)
	}
	if r.First > 1 && v.Partial {
		fmt.Printf("Not proven: anything about the records before %d.\n", r.First)
	} else if r.First > 1 {
		fmt.Printf("The records before %d were pruned, as a checkpoint says.\n", r.First)
	}
	if r.Signed < r.Last {
		fmt.Printf("Not proven: records %d to %d. No checkpoint signs them, so anyone could have written them. A whole export ends with one.\n", max(r.Signed+1, r.First), r.Last)
	}
	if r.Signed > 0 && !pinned {
		fmt.Println(unpinned)
	}
	noteHandover(v, r.Key)
	if v.Kept != nil {
		fmt.Printf("They match the kept checkpoint, record %d.\n", v.Kept.Seq)
	} else {
		fmt.Println("Not proven: that no newer records were cut off, or that the key's holder did not rewrite the chain. A kept --checkpoint shows both.")
	}
	return nil
}
