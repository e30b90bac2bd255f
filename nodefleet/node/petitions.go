package node

import (
	"context"
	"time"

	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

func (s service) ListPetitions(context.Context, *nodev1.ListPetitionsRequest) (*nodev1.ListPetitionsResponse, error) {
	time.Sleep(time.Second / 4)
	return &nodev1.ListPetitionsResponse{}, nil
}

func (s service) AnswerPetition(context.Context, *nodev1.AnswerPetitionRequest) (*nodev1.AnswerPetitionResponse, error) {
	return &nodev1.AnswerPetitionResponse{}, nil
}
