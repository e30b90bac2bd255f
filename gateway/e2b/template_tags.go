package e2b

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/controlplane"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// clientTags returns each once, in the order given.
func clientTags(native []string) (tags []string) {
	for _, tag := range native {
		if tag = swapTag(tag); !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags
}

func assignTags(c *call) error {
	var asked struct {
		Target string
		Tags   []string
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	v, err := c.version(asked.Target)
	tags, errTags := nativeTags(asked.Tags)
	if err = cmp.Or(err, errTags); err != nil {
		return err
	}
	build, err := c.plane.AssignTags(c.step(&hutchv1.TagTemplateRequest{Template: v.String(), Tag: strings.Join(tags, " ")}), c.who, v, tags)
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, map[string]any{"buildID": buildID(build), "tags": clientTags(tags)})
}

func removeTags(c *call) error {
	var asked struct {
		Name string
		Tags []string
	}
	if err := c.read(&asked); err != nil {
		return err
	}
	v, err := c.version(asked.Name)
	tags, errTags := nativeTags(asked.Tags)
	if err = cmp.Or(err, errTags); err != nil {
		return err
	} else if v.Tag != "" || v.Build != "" {
		return invalid("the name %.200q has a tag", asked.Name).Remedy("Give the tags to remove apart from it.")
	} else if slices.Contains(tags, controlplane.DefaultTag) {
		return invalid("the tag %s can't be removed", defaultTag).Remedy("Assign it to another build, or delete the template.")
	}
	if err := c.plane.RemoveTags(c.step(&hutchv1.DeleteTemplateRequest{Template: v.Name + ":" + strings.Join(tags, " ")}), c.who, v.Name, tags); err != nil {
		return err
	}
	return c.reply(http.StatusNoContent, nil)
}

func getTags(c *call) error {
	h, _, err := c.history()
	if err != nil {
		return err
	}
	type listed struct {
		Tag       string    `json:"tag"`
		BuildID   string    `json:"buildID"`
		CreatedAt time.Time `json:"createdAt"`
	}
	var items []listed
	for _, b := range h.Builds {
		for _, t := range b.Tags {
			items = append(items, listed{swapTag(t.Tag), buildID(b.ID), t.At})
		}
	}
	return replyPage(c, items, "")
}
