// Package pulse repeats something for as long as other work goes on.
package pulse

import "time"

// Every calls beat after each pause. Stop returns once the last call has.
func Every(pause time.Duration, beat func()) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-time.After(pause):
				beat()
			case <-quit:
				return
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}
