package e2b

import (
	"encoding/json"
	"net/http"
	"time"

	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type listedSandbox struct {
	identity
	State        string            `json:"state"`
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	CPUCount     int32             `json:"cpuCount"`
	MemoryMB     int32             `json:"memoryMB"`
	DiskSizeMB   int32             `json:"diskSizeMB"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	VolumeMounts []volumeMount     `json:"volumeMounts,omitempty"`
	Retention    *int32            `json:"pausedRetentionSeconds"`
	DeleteAt     *time.Time        `json:"expiresAt"`
}

func (c *call) listed(s *hutchv1.Sandbox) listedSandbox {
	l := listedSandbox{
		identity: c.identity(s), State: "running", StartedAt: s.CreatedAt.AsTime(), EndAt: time.Now().UTC().Truncate(time.Microsecond),
		CPUCount: s.Vcpu, MemoryMB: s.MemoryMib, DiskSizeMB: s.DiskMib, Metadata: s.Metadata, VolumeMounts: volumeMounts(s),
	}
	if isPaused(s) {
		l.State = "paused"
	}
	if s.ExpiresAt != nil {
		l.EndAt = s.ExpiresAt.AsTime()
	} else if s.Pause.GetPausedAt() != nil {
		l.EndAt = s.Pause.PausedAt.AsTime()
	}
	if s.RetentionSeconds != forever {
		if l.Retention = &s.RetentionSeconds; s.State == "paused" && s.Pause.GetDeleteAt() != nil {
			l.DeleteAt = new(s.Pause.DeleteAt.AsTime())
		}
	}
	return l
}

type sandboxDetail struct {
	listedSandbox
	AllowInternetAccess *bool          `json:"allowInternetAccess"`
	Network             networkOptions `json:"network,omitzero"`
	Lifecycle           struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
	PauseMode string `json:"pauseMode,omitempty"`
}

var (
	timeoutActions = map[string]string{"pause": "pause", "terminate": "kill"}
	pauseModes     = map[string]string{"memory": "full", "files": "filesystem"}
)

func getSandbox(c *call) error {
	s, err := unlessEnded(do(c, c.plane.InspectSandbox, &hutchv1.GetSandboxRequest{SandboxId: c.param("id")}))
	if err != nil {
		return err
	}
	var asked said
	if s.Extras.Said != nil {
		if err := json.Unmarshal(s.Extras.Said, &asked); err != nil {
			return err
		}
	}
	detail := sandboxDetail{listedSandbox: c.listed(s.Sandbox), AllowInternetAccess: asked.AllowInternetAccess, Network: asked.Network}
	detail.Lifecycle.OnTimeout, detail.Lifecycle.AutoResume = timeoutActions[s.OnTimeout], s.AutoResume
	if s.State == "paused" {
		detail.PauseMode = pauseModes[s.Pause.GetKept()]
	}
	if err := c.describeEgress(&detail, s); err != nil {
		return err
	}
	return c.reply(http.StatusOK, detail)
}

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int32     `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	// MemCache is required, and not measured.
	MemCache  int64 `json:"memCache"`
	DiskUsed  int64 `json:"diskUsed"`
	DiskTotal int64 `json:"diskTotal"`
}

func getMetrics(c *call) error {
	query, err := c.query("start", "end")
	if err != nil {
		return err
	}
	start, err := number(query, "start", 64)
	if err != nil {
		return err
	}
	end, err := number(query, "end", 64)
	if err != nil {
		return err
	}
	s, err := c.find(c.param("id"))
	if err != nil {
		return err
	}
	taken, err := do(c, c.plane.GetMetrics, &hutchv1.GetMetricsRequest{SandboxId: s.Id})
	if err != nil {
		return err
	}
	var metrics []metric
	for _, sample := range taken.Samples {
		if at := sample.At.AsTime().Truncate(time.Microsecond); at.Unix() >= start && (at.Unix() <= end || !query.Has("end")) {
			metrics = append(metrics, metric{
				Timestamp: at, TimestampUnix: at.Unix(), CPUCount: s.Vcpu, CPUUsedPct: min(100, 100*sample.Cpu/float64(s.Vcpu)),
				MemUsed: sample.MemoryBytes, MemTotal: int64(s.MemoryMib) * limits.MiB, DiskUsed: sample.DiskBytes, DiskTotal: int64(s.DiskMib) * limits.MiB,
			})
		}
	}
	return replyPage(c, metrics, "")
}
