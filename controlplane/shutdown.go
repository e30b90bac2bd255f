package controlplane

import "context"

// WindDown is for a replica that takes no more requests. Calls that only wait end at once, so that their clients go elsewhere.
// Pauses, builds and other work go on until served is closed and no build is left, or until patience ends.
func (p *Plane) WindDown(patience context.Context, served <-chan struct{}) {
	defer p.stop()
	p.stopWaiting()
	select {
	case <-served:
	case <-patience.Done():
		return
	}
	defer context.AfterFunc(patience, p.stop)()
	p.detachedBuilds.Wait()
}
