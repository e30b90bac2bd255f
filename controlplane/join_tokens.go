package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/joining"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/tier"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const joinTokenPurpose = "join token"

// CreateJoinToken makes a token with which one node can join.
func (p *Plane) CreateJoinToken(ctx context.Context, who Actor, req *hutchv1.CreateJoinTokenRequest) (*hutchv1.CreateJoinTokenResponse, error) {
	token := joining.NewToken(p.config.Keys.Authority.Authority())
	seconds := cmp.Or(req.LifetimeSeconds, int32(limits.DefaultJoinToken.Seconds()))
	name, badName := optional("the name", req.Name, joining.ParseName)
	address, badAddress := optional("the address", req.Address, joining.ParseAddress)
	params := db.InsertJoinTokenParams{
		ID: token.ID(), Digest: p.config.Keys.Digest(joinTokenPurpose, token.Public()), MaxTier: normalName(req.MaxTier),
		Name: name, Address: address, Replaces: req.Replace, Labels: labels(req.Labels), Seconds: float64(seconds),
	}
	var row db.JoinToken
	var org OrgName
	a := action{
		name: "operator.create_join_token", needs: Operate,
		inputs: details{
			"id": params.ID, "max_tier": params.MaxTier, "name": name, "address": address, "replace": req.Replace, "labels": req.Labels, "lifetime_seconds": seconds,
		},
		invalid: cmp.Or(checkCeiling(params.MaxTier), badName, badAddress, checkNodeLabels(req.Labels),
			checkRange("lifetime_seconds", seconds, 1, int32(limits.MaxJoinToken.Seconds()))),
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			params.OrgID = org.ID
			row, err = q.InsertJoinToken(ctx, params)
			return err
		},
	}
	if req.Replace && name == "" {
		a.invalid = cmp.Or[error](a.invalid, invalid("a token that replaces a node needs that node's name").On("the name"))
	}
	if strings.TrimSpace(req.Org) != "" {
		a = p.aboutOrg(a, req.Org, &org)
	}
	if err := p.perform(ctx, who, a); err != nil {
		return nil, err
	}
	return &hutchv1.CreateJoinTokenResponse{Token: joinTokenMessage(row), Secret: token.Text().Reveal()}, nil
}

// optional leaves an empty text as it is.
func optional(field, text string, parse func(string) (string, error)) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", nil
	}
	parsed, err := parse(text)
	if err != nil {
		return "", invalid("%v", err).On(field)
	}
	return parsed, nil
}

func checkCeiling(maxTier string) error {
	if tier.Check(maxTier) != nil {
		return invalid("max_tier is %.30q, which is no tier", maxTier).On("max_tier").
			Remedy("Give the highest that the node may have: one of %s.", strings.Join(tier.All, ", "))
	}
	return nil
}

// ListJoinTokens returns a page of them, without their secrets.
func (p *Plane) ListJoinTokens(ctx context.Context, who Actor, req *hutchv1.ListJoinTokensRequest) (*hutchv1.ListJoinTokensResponse, error) {
	page, invalidPage := parsePage(req.PageSize, req.PageToken)
	res := &hutchv1.ListJoinTokensResponse{}
	return answer(res, p.perform(ctx, who, p.repeatable(ctx, action{
		name: "operator.list_join_tokens", needs: Operate, invalid: invalidPage,
		act: func(ctx context.Context, _ details) error {
			rows, err := p.queries.ListJoinTokens(ctx, db.ListJoinTokensParams{BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1})
			rows, res.NextPageToken = cutPage(page, rows, func(t db.JoinToken) (time.Time, string) { return t.CreatedAt, t.ID })
			for _, row := range rows {
				res.Tokens = append(res.Tokens, joinTokenMessage(row))
			}
			return err
		},
	})))
}

// WithdrawJoinToken ends one that has not been used.
func (p *Plane) WithdrawJoinToken(ctx context.Context, who Actor, req *hutchv1.WithdrawJoinTokenRequest) (*hutchv1.JoinToken, error) {
	id := normalName(req.Id)
	var row db.JoinToken
	a := action{
		name: "operator.withdraw_join_token", needs: Operate, inputs: details{"id": id}, invalid: checkRequired("the id", id, limits.Name),
		intend: func(ctx context.Context, q *db.Queries) (err error) {
			if row, err = q.WithdrawJoinToken(ctx, id); err == nil && row.UsedAt != nil {
				return fault.New(fault.InUse, "node %s has joined with the token already", row.UsedBy).
					Because("A token is needed only once.").Remedy("To shut the node out, run `hutch admin revoke-node %s`.", row.UsedBy)
			}
			return whenAbsent(err, fault.New(fault.CredentialNotFound, "there is no join token %.30q", id).
				Because("None has that id.").Remedy("`hutch admin join-tokens` lists them."))
		},
	}
	// It must get into no record and no error.
	if token, err := joining.ParseToken([]byte(req.Id)); err == nil {
		id = token.ID()
		a.inputs["id"], a.invalid = id, nil
	}
	err := p.perform(ctx, who, a)
	return answer(joinTokenMessage(row), err)
}

func joinTokenMessage(row db.JoinToken) *hutchv1.JoinToken {
	t := &hutchv1.JoinToken{
		Id: row.ID, State: "open", MaxTier: row.MaxTier, Name: row.Name, Address: row.Address, Replace: row.Replaces, OrgId: valueOr(row.OrgID, ""),
		CreatedAt: timestamppb.New(row.CreatedAt), ExpiresAt: timestamppb.New(row.ExpiresAt), UsedAt: timestamp(row.UsedAt), UsedBy: row.UsedBy,
	}
	_ = json.Unmarshal(row.Labels, &t.Labels)
	switch {
	case row.UsedAt != nil:
		t.State = "used"
	case row.WithdrawnAt != nil:
		t.State = "withdrawn"
	case row.ExpiresAt.Before(time.Now()):
		t.State = "expired"
	}
	return t
}
