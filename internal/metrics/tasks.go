package metrics

var (
	taskFailures  = Counter("task_failures_total", "Runs of a background task that failed.", "task")
	taskSucceeded = Gauge("task_last_success_timestamp_seconds", "When a background task last succeeded, or 0.", "task")
	taskFailed    = Gauge("task_last_failure_timestamp_seconds", "When a background task last failed, or 0.", "task")
)

// Task counts one run of a background task. Its name is a constant.
func Task(name string, err error) {
	failures, succeeded, failed := taskFailures.WithLabelValues(name), taskSucceeded.WithLabelValues(name), taskFailed.WithLabelValues(name)
	if err == nil {
		succeeded.SetToCurrentTime()
		return
	}
	failures.Inc()
	failed.SetToCurrentTime()
}
