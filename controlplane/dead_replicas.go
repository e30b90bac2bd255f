package controlplane

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// boundSilence has PostgreSQL end a connection whose replica has not been heard for 15 seconds. A replica whose host dies or is cut off
// closes none, so by default its open transactions would keep their locks from the others for two hours.
func boundSilence(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SET tcp_keepalives_idle = 6; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 3; SET tcp_user_timeout = 15000`)
	return err
}
