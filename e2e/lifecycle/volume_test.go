package lifecycle

import (
	"fmt"
	"testing"

	. "hutch.dev/hutch/e2e/harness"
	hutch "hutch.dev/hutch/sdk/go"
)

func TestAVolumeHasOneWriterOrManyReaders(t *testing.T) {
	Parallel(t)
	name := unique("v")
	Must(dev.Client.CreateVolume(t.Context(), name, 64))
	Refused(t, Err(dev.Client.CreateVolume(t.Context(), name, 64)), "name_taken")
	with := func(readOnly bool) hutch.Options {
		return hutch.Options{Volumes: []*hutch.VolumeMount{{Volume: name, Path: "/data/set", ReadOnly: readOnly}}}
	}
	writer := create(t, with(false))
	StartCounter(t, writer)
	Equal(t, "new", Sh(t, writer, "ls -A /data/set; echo one >/data/set/a; stat -c %U /data/set/a"), "user")
	Refused(t, Err(writer.Fork(t.Context(), 1, hutch.ForkOptions{})), "in_use")
	pause(t, writer, hutch.PauseOptions{})
	for _, readOnly := range []bool{false, true} {
		Contains(t, Refused(t, Err(dev.Client.Create(t.Context(), with(readOnly))), "in_use").Message, writer.ID)
	}
	Refused(t, dev.Client.DeleteVolume(t.Context(), name), "in_use")
	Equal(t, "across a pause", Sh(t, writer, "cat /data/set/a; echo two >>/data/set/a; "+CountScript), "one\n1")
	pause(t, writer, hutch.PauseOptions{Memory: new(false)})
	OK(t, writer.Terminate(t.Context()))

	reader := create(t, with(true))
	second := fork(t, reader, 1, hutch.ForkOptions{})[0]
	for _, sb := range []*hutch.Sandbox{reader, second} {
		Contains(t, Sh(t, sb, "cat /data/set/a; sudo touch /data/set/b 2>&1; true"), "one\ntwo\n", "Read-only")
	}
	about := Must(dev.Client.Volume(t.Context(), name))
	Equal(t, "volume", fmt.Sprint(about.Readers, about.Writer, about.VmOnly), fmt.Sprint(2, "", info(t, reader).Runtime == "firecracker"))
	Refused(t, Err(dev.Client.Create(t.Context(), with(false))), "in_use")
	OK(t, reader.Terminate(t.Context()))
	OK(t, second.Terminate(t.Context()))

	for i, discard := range []bool{true, false} {
		next := create(t, with(false))
		Equal(t, "the next writer's", Sh(t, next, fmt.Sprintf("tail -1 /data/set/a; echo %d >>/data/set/a", i)), "two")
		Must(next.End(t.Context(), hutch.EndOptions{Discard: discard}))
	}
	for _, path := range []string{"/", "/proc/x", "/workspace", "data", "/data/../dev"} {
		Refused(t, Err(dev.Client.Create(t.Context(), hutch.Options{Volumes: []*hutch.VolumeMount{{Volume: name, Path: path}}})), "invalid_argument")
	}
	OK(t, dev.Client.DeleteVolume(t.Context(), name))
	Refused(t, Err(dev.Client.Create(t.Context(), with(true))), "volume_not_found")
}

func TestAPausedReaderNeedsNothingOfItsVolumeToBeSaved(t *testing.T) {
	Parallel(t)
	passing, other := unique("v"), unique("w")
	Must(dev.Client.CreateVolume(t.Context(), passing, 64))
	OK(t, create(t, hutch.Options{Volumes: []*hutch.VolumeMount{{Volume: passing}}}).Terminate(t.Context()))
	sleeper := create(t, hutch.Options{Workspace: other, Volumes: []*hutch.VolumeMount{{Volume: passing, ReadOnly: true}}})
	Sh(t, sleeper, "echo slept >/workspace/a")
	pause(t, sleeper, hutch.PauseOptions{Memory: new(false)})
	query(t, "WITH v AS (DELETE FROM volumes WHERE name = $1 RETURNING snapshot_id) DELETE FROM snapshots WHERE id IN (SELECT * FROM v) RETURNING id", passing)
	query(t, `UPDATE sandboxes SET volumes = jsonb_set(volumes, '{0,snapshot}', to_jsonb(id)) WHERE id = $1 RETURNING id`, sleeper.ID) // Which no node has.
	Equal(t, "the reader", Must(sleeper.End(t.Context(), hutch.EndOptions{})).SaveError+readRevision(t, other, "", "a"), "slept\n")
}

func TestNothingAtAVolumesPathKeepsItFromBeingSaved(t *testing.T) {
	Parallel(t)
	name := unique("v")
	Must(dev.Client.CreateVolume(t.Context(), name, 64))
	at := func(path string) hutch.Options {
		return hutch.Options{MemoryMiB: 128, DiskMiB: 256, Volumes: []*hutch.VolumeMount{{Volume: name, Path: path}}}
	}
	Contains(t, Refused(t, Err(dev.Client.Create(t.Context(), at("/bin/sh"))), "invalid_argument").Message, "/bin/sh")
	sb := create(t, at("/home/user/project/data"))
	const block = "echo one >>project/data/a; touch project/own; mv project $(mktemp -u old.XXXX); ln -s /nowhere project"
	for range 2 {
		Sh(t, sb, block)
		pause(t, sb, hutch.PauseOptions{Memory: new(false)})
	}
	Equal(t, "state", Must(sb.End(t.Context(), hutch.EndOptions{})).State, "terminated")
	Equal(t, "saved", Sh(t, create(t, at("/data")), "cat /data/a"), "one\none")
}
