package controlplane

import (
	"encoding/json"
	"errors"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// sandboxMessage converts a row, unless the action that loaded it failed.
func sandboxMessage(row db.Sandbox, err error) (*hutchv1.Sandbox, error) {
	if err != nil {
		return nil, err
	}
	s := &hutchv1.Sandbox{
		Id: row.ID, Project: row.Project, State: row.State, EndReason: row.EndReason,
		Template: row.Template, Image: row.Image, TemplateDigest: row.TemplateDigest, Runtime: row.Runtime, Tier: row.Tier, Capabilities: row.Capabilities,
		Vcpu: row.Vcpu, MemoryMib: row.MemoryMib, DiskMib: row.DiskMib, Restarts: row.Restarts,
		CreatedAt: timestamppb.New(row.CreatedAt), ExpiresAt: timestamppb.New(row.ExpiresAt), EndedAt: timestamp(row.EndedAt),
		OnTimeout: row.OnTimeout, IdleSeconds: row.IdleSeconds, RetentionSeconds: row.RetentionSeconds, Restored: row.Restored, RestoredNote: row.RestoredNote,
		AutoResume: !row.StaysPaused,
		ParentId:   row.ParentID, SnapshotId: row.OriginID, ForkBudget: row.ForkBudget, SaveError: row.SaveError,
		Loss: lossMessage(row), RestoredAt: timestamp(row.RestoredAt),
		CheckpointSeconds: row.CheckpointSeconds, CheckpointAt: timestamp(row.CheckpointAt), CheckpointError: row.CheckpointError,
	}
	if row.SecondsLeft != nil {
		s.ExpiresAt = nil
	}
	if row.PausedAt != nil && row.EndReason == "" {
		s.Pause = &hutchv1.Pause{
			Reason: row.PauseReason, Kept: row.PauseKept, Stored: row.PauseStored,
			PausedAt: timestamp(row.PausedAt), DeleteAt: timestamp(row.DeleteAt), NoticedAt: timestamp(row.NoticedAt),
		}
	}
	if row.EndReason == "" && row.SuspendedAt != nil {
		if s.SuspendedAt = timestamp(row.SuspendedAt); s.Pause != nil && row.DeleteAt != nil {
			// As if it were lifted now.
			s.Pause.DeleteAt = timestamppb.New(row.DeleteAt.Add(min(time.Since(*row.SuspendedAt), time.Since(*row.PausedAt))))
		}
	}
	if row.MovedAt != nil {
		s.LastMove = &hutchv1.Move{MovedAt: timestamp(row.MovedAt), Kept: row.MoveKept, Count: row.Moves}
	}
	if row.WorkspaceID != "" {
		s.Workspace = &hutchv1.AttachedWorkspace{
			Name: row.Workspace, Revision: row.RevisionID, LeftOut: row.LeftOut,
			Output: decode[hutchv1.GitOutput](row.Output), Push: decode[hutchv1.Push](row.Push), PushError: row.PushError,
		}
	}
	for _, m := range mountsOf(row) {
		s.Volumes = append(s.Volumes, &hutchv1.VolumeMount{Volume: m.Name, Path: m.Path, ReadOnly: m.ReadOnly})
	}
	egress, err := egressOf(row)
	s.Network = rulesMessage(egress.rules)
	for _, l := range egress.loans {
		if l.Header == nil {
			s.Secrets = append(s.Secrets, l.message())
		}
	}
	return s, errors.Join(err, json.Unmarshal(row.Metadata, &s.Metadata))
}

// decode returns nil for a column that is null.
func decode[T any, M interface {
	*T
	proto.Message
}](column []byte) *T {
	if message := new(T); column != nil && protojson.Unmarshal(column, M(message)) == nil {
		return message
	}
	return nil
}
