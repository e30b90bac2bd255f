package e2b

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func (d *door) mountVolumes(r chi.Router) {
	r.Post("/volumes", d.withKey(createVolume))
	r.Get("/volumes", d.withKey(listVolumes))
	r.Get("/volumes/{id}", d.withKey(getVolume))
	r.Delete("/volumes/{id}", d.withKey(deleteVolume))
	d.mountVolumeContent(r)
}

type volume struct {
	ID    string `json:"volumeID"`
	Name  string `json:"name"`
	Token string `json:"token,omitempty"`
}

func volumeOf(v *controlplane.VolumeRef) volume { return volume{v.ID, v.Name, v.Pass.Reveal()} }

func createVolume(c *call) error {
	var asked struct{ Name string }
	if err := c.read(&asked); err != nil {
		return err
	}
	made, err := do(c, c.plane.CreateVolumeWithPass, &hutchv1.CreateVolumeRequest{Name: asked.Name})
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, volumeOf(made))
}

func listVolumes(c *call) error {
	if _, err := c.query(); err != nil {
		return err
	}
	refs, err := c.plane.ListVolumeRefs(c.step(nil), c.who)
	if err != nil {
		return err
	}
	var items []volume
	for _, v := range refs {
		items = append(items, volume{ID: v.ID, Name: v.Name})
	}
	return replyPage(c, items, "")
}

func getVolume(c *call) error {
	found, err := c.plane.IssueVolumePass(c.step(nil), c.who, c.param("id"))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, volumeOf(found))
}

func deleteVolume(c *call) error {
	if err := c.plane.DeleteVolumeByID(c.step(nil), c.who, c.param("id")); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

func (n *creation) planVolumes() error {
	for _, m := range n.asked.VolumeMounts {
		if m.Path == "" {
			return invalid("the volume %.100q has no path to be mounted at", m.Name)
		}
		n.req.Volumes = append(n.req.Volumes, &hutchv1.VolumeMount{Volume: m.Name, Path: m.Path})
	}
	return nil
}

func volumeMounts(s *hutchv1.Sandbox) (mounts []volumeMount) {
	for _, m := range s.Volumes {
		mounts = append(mounts, volumeMount{m.Volume, m.Path})
	}
	return mounts
}
