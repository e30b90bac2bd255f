package node

import (
	"context"

	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

func (s service) ListPetitions(ctx context.Context, _ *nodev1.ListPetitionsRequest) (*nodev1.ListPetitionsResponse, error) {
	return s.egress.Petitions.List(ctx), nil
}

func (s service) AnswerPetition(_ context.Context, req *nodev1.AnswerPetitionRequest) (*nodev1.AnswerPetitionResponse, error) {
	s.egress.Petitions.Answer(req)
	return &nodev1.AnswerPetitionResponse{}, nil
}
