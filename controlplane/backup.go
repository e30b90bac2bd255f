package controlplane

import (
	"context"

	"hutch.dev/hutch/controlplane/backup"
)

// Backup copies the database and the store to a directory. It is for whoever runs the process, like the calls of install.go.
func (p *Plane) Backup(ctx context.Context, dir string, skipDamaged bool) (taken *backup.Taken, _ error) {
	who, _, err := p.Operator(ctx)
	if err != nil {
		return nil, err
	}
	a := action{name: "installation.backup", needs: SecretsManage, ofOrg: true, inputs: details{"directory": dir, "skip_damaged": skipDamaged}}
	a.act = func(ctx context.Context, results details) error {
		pooled, err := p.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		conn := pooled.Hijack()
		defer conn.Close(context.WithoutCancel(ctx))
		if taken, err = backup.Take(ctx, conn, p.config.Store, dir, skipDamaged); err == nil {
			results["id"], results["objects"], results["damaged"] = taken.ID, taken.Objects, len(taken.Damaged)
		}
		return err
	}
	err = p.perform(ctx, who, a)
	return taken, err
}
