package firecracker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/firecracker-microvm/firecracker-go-sdk/client"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	ops "github.com/firecracker-microvm/firecracker-go-sdk/client/operations"
	openapi "github.com/go-openapi/runtime/client"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/cell"
	"hutch.dev/hutch/nodefleet/kernel/cgroup"
)

// machineRevision is raised with any change to the machine that boot describes, so that older snapshots are not restored.
const machineRevision = 2

// The console is for a boot that fails. There is no keyboard to probe for, though a reboot through its
// controller is how a guest makes the VMM exit. Huge pages would only take more of the host's memory.
// Linux passes settings that it doesn't know to init, as its environment.
var bootArgs = "console=ttyS0 quiet reboot=k panic=-1 i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd swiotlb=noforce " +
	"transparent_hugepage=madvise cryptomgr.notests " + strings.Join(cell.AgentEnv, " ") + " -- " + guestproto.ArgVM

// guestMemoryMiB adds to what commands may use the kernel's share, which grows with the machine, and the agent's.
func guestMemoryMiB(size box.Size) int32 {
	return size.MemoryMiB + size.MemoryMiB/32 + 2*size.VCPU + 64 + cgroup.AgentMemoryMiB
}

// api is a VMM's. It is the SDK's generated client: the wrapper around that gives up after half a second,
// and dials by a path that the VMM could replace.
type api struct {
	ops.ClientIface
	http *http.Client
}

func (m *machine) api() api {
	a := api{http: &http.Client{Transport: bounded{&http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return m.connect(ctx, apiFile) }, DisableKeepAlives: true,
	}}}}
	a.ClientIface = client.New(openapi.NewWithClient(client.DefaultHost, client.DefaultBasePath, client.DefaultSchemes, a.http), nil).Operations
	return a
}

// bounded limits what a VMM's answer can make the node hold.
type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := b.RoundTripper.RoundTrip(req)
	if err == nil {
		res.Body = http.MaxBytesReader(nil, res.Body, 64*limits.KiB)
	}
	return res, err
}

// put makes a call that the SDK lacks, or lacks a field of.
func (a api) put(ctx context.Context, path string, body map[string]any) error {
	encoded, _ := json.Marshal(body)
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://"+client.DefaultHost+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	res, err := a.http.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if answer, _ := io.ReadAll(res.Body); res.StatusCode != http.StatusNoContent {
		return fmt.Errorf("PUT %s: %s: %s", path, res.Status, answer)
	}
	return nil
}

func perSecond(n int64) *models.TokenBucket {
	return &models.TokenBucket{Size: &n, RefillTime: new(int64(1000))}
}

// boot describes a machine to the VMM, and starts it. Writes are tracked, so that a snapshot of it can leave out
// the memory that it hasn't touched.
func (a api) boot(ctx context.Context, spec box.Spec) (err error) {
	size := spec.Size
	try := func(_ any, callErr error) {
		if err == nil {
			err = callErr
		}
	}
	try(a.PutMachineConfiguration(ops.NewPutMachineConfigurationParamsWithContext(ctx).WithBody(&models.MachineConfiguration{
		VcpuCount: new(int64(size.VCPU)), MemSizeMib: new(int64(guestMemoryMiB(size))), TrackDirtyPages: true,
	})))
	try(a.PutGuestBootSource(ops.NewPutGuestBootSourceParamsWithContext(ctx).WithBody(&models.BootSource{
		KernelImagePath: new(kernelFile), InitrdPath: initramfsFile, BootArgs: bootArgs,
	})))
	// In the order in which the guest names them.
	files, readOnly := []string{templateFile, diskFile}, []bool{true, false}
	for i, volume := range spec.Volumes {
		files, readOnly = append(files, volumeFile(i)), append(readOnly, volume.ReadOnly)
	}
	for i, file := range files {
		id := "vd" + string(rune('a'+i))
		try(a.PutGuestDriveByID(ops.NewPutGuestDriveByIDParamsWithContext(ctx).WithDriveID(id).WithBody(&models.Drive{
			DriveID: &id, PathOnHost: &file, IsRootDevice: new(false), IsReadOnly: &readOnly[i],
			// The default would ignore the guest's fsync.
			CacheType:   new(models.DriveCacheTypeWriteback),
			RateLimiter: &models.RateLimiter{Bandwidth: perSecond(cgroup.BytesPerSecond), Ops: perSecond(cgroup.OpsPerSecond)},
		})))
	}
	try(a.PutGuestNetworkInterfaceByID(ops.NewPutGuestNetworkInterfaceByIDParamsWithContext(ctx).WithIfaceID("eth0").
		WithBody(&models.NetworkInterface{IfaceID: new("eth0"), HostDevName: new(tapName), GuestMac: guestMAC})))
	try(a.PutGuestVsock(ops.NewPutGuestVsockParamsWithContext(ctx).WithBody(&models.Vsock{GuestCid: new(int64(3)), UdsPath: new(vsockFile)})))
	try(nil, a.put(ctx, "/entropy", map[string]any{"rate_limiter": &models.RateLimiter{Bandwidth: perSecond(limits.MiB)}}))
	// The balloon stays empty. Through it, the guest gives back the memory that it has freed.
	try(nil, a.put(ctx, "/balloon", map[string]any{"amount_mib": 0, "deflate_on_oom": true, "free_page_reporting": true}))
	if err == nil {
		try(a.CreateSyncAction(ops.NewCreateSyncActionParamsWithContext(ctx).
			WithInfo(&models.InstanceActionInfo{ActionType: new(models.InstanceActionInfoActionTypeInstanceStart)})))
	}
	return err
}

func (a api) setState(ctx context.Context, state string) error {
	_, err := a.PatchVM(ops.NewPatchVMParamsWithContext(ctx).WithBody(&models.VM{State: &state}))
	return err
}

// snapshot pauses a machine, and writes its state and the pages that have changed. The first "diff" of a booted
// machine is whole, as a sparse file.
func (a api) snapshot(ctx context.Context) error {
	err := a.setState(ctx, models.VMStatePaused)
	if err == nil {
		_, err = a.CreateSnapshot(ops.NewCreateSnapshotParamsWithContext(ctx).WithBody(&models.SnapshotCreateParams{
			SnapshotType: models.SnapshotCreateParamsSnapshotTypeDiff, SnapshotPath: new(nextStateFile), MemFilePath: new(nextMemoryFile),
		}))
	}
	return err
}

// restore maps the snapshot's memory privately, and resumes the machine.
func (a api) restore(ctx context.Context) error {
	return a.put(ctx, "/snapshot/load", map[string]any{
		"snapshot_path": stateFile, "mem_backend": map[string]string{"backend_type": "File", "backend_path": memoryFile}, "resume_vm": true,
		"track_dirty_pages": true,
	})
}
