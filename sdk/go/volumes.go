package hutch

import (
	"context"
	"iter"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type (
	// Volume is a disk that outlives sandboxes. One writes it at a time, or any number read it.
	Volume = hutchv1.Volume
	// VolumeMount is a volume in a sandbox.
	VolumeMount = hutchv1.VolumeMount
)

// CreateVolume makes an empty one. A zero size takes the default, 10240.
func (c *Client) CreateVolume(ctx context.Context, name string, sizeMiB int32) (*Volume, error) {
	return call(ctx, c.volumes.CreateVolume, &hutchv1.CreateVolumeRequest{Name: name, SizeMib: optional(sizeMiB)})
}

// Volume returns the one of that name.
func (c *Client) Volume(ctx context.Context, name string) (*Volume, error) {
	return call(ctx, c.volumes.GetVolume, &hutchv1.GetVolumeRequest{Volume: name})
}

// Volumes yields the project's, newest first.
func (c *Client) Volumes(ctx context.Context) iter.Seq2[*Volume, error] {
	return pages(func(token string) ([]*Volume, string, error) {
		res, err := call(ctx, c.volumes.ListVolumes, &hutchv1.ListVolumesRequest{PageToken: token})
		return res.GetVolumes(), res.GetNextPageToken(), err
	})
}

// DeleteVolume removes one and its files. It is refused while a sandbox has it.
func (c *Client) DeleteVolume(ctx context.Context, name string) error {
	_, err := call(ctx, c.volumes.DeleteVolume, &hutchv1.DeleteVolumeRequest{Volume: name})
	return err
}
