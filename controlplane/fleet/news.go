package fleet

import (
	"context"
	"time"

	"connectrpc.com/connect"

	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// AwaitNews returns when the node's news differ from seen, and else after a few seconds.
// They are nil, at once, if it is too old to have any.
func (n *Node) AwaitNews(ctx context.Context, seen *nodev1.News) (*nodev1.News, error) {
	waiting, cancel := context.WithTimeout(ctx, limits.NewsSeconds*time.Second+statusPatience)
	defer cancel()
	news, err := n.rpc.AwaitNews(waiting, &nodev1.AwaitNewsRequest{Seen: seen})
	if err == nil {
		n.heard.Store(time.Now().UnixNano())
	} else if connect.CodeOf(err) == connect.CodeUnimplemented {
		return nil, nil
	} else if ctx.Err() == nil {
		n.up.Store(false)
	}
	return news, n.explain(err)
}
