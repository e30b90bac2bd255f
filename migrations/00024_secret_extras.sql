-- +goose Up
-- Who supplied a secret's value, and what only another protocol's clients say of it: controlplane.secretExtras, which has its version.
ALTER TABLE secrets ADD extras jsonb;
