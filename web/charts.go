package web

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A chart's size, in the units of its paths.
const chartWidth, chartHeight = 720, 100

// chart draws one or two measures of a sandbox's samples.
type chart struct {
	title string
	// of says what the measure is a part of.
	of       string
	measures []measure
	// least is the lowest that the top of the chart can be, so that noise doesn't fill it.
	least  float64
	format func(float64) string
}

type measure struct {
	name  string
	value func(*hutchv1.Sample) float64
}

func chartsOf(s *hutchv1.Sandbox) []chart {
	bytes := func(n float64) string { return byteCount(int64(n)) }
	return []chart{
		{"CPU", "of " + plural(s.Vcpu, "vCPU"), []measure{{"CPU", func(m *hutchv1.Sample) float64 { return min(m.Cpu/float64(s.Vcpu), 1) }}},
			0.25, func(part float64) string { return fmt.Sprintf("%.0f%%", 100*part) }},
		{"Memory", "of " + mebibytes(s.MemoryMib), []measure{{"Memory", func(m *hutchv1.Sample) float64 { return float64(m.MemoryBytes) }}}, 16 * limits.MiB, bytes},
		{"Disk", "of " + mebibytes(s.DiskMib), []measure{{"Disk", func(m *hutchv1.Sample) float64 { return float64(m.DiskBytes) }}}, 16 * limits.MiB, bytes},
		{"Network", "", []measure{{"In", (*hutchv1.Sample).GetReceivedBytesPerSecond}, {"Out", (*hutchv1.Sample).GetSentBytesPerSecond}},
			limits.KiB, func(n float64) string { return bytes(n) + "/s" }},
	}
}

// steady leaves out a last sample that is too short for its rates to mean much.
func steady(samples []*hutchv1.Sample) []*hutchv1.Sample {
	if n := len(samples); n > 1 && samples[n-1].Seconds < 0.5 {
		return samples[:n-1]
	}
	return samples
}

func (m measure) peak(samples []*hutchv1.Sample) (peak float64) {
	for _, s := range samples {
		peak = max(peak, m.value(s))
	}
	return peak
}

// top is a power of two, which is round for bytes and for parts.
func (c chart) top(samples []*hutchv1.Sample) float64 {
	top := c.least
	for _, m := range c.measures {
		top = max(top, m.peak(samples))
	}
	return math.Exp2(math.Ceil(math.Log2(top)))
}

// describe is the chart in words.
func (c chart) describe(samples []*hutchv1.Sample) string {
	parts := []string{c.title + " over " + span(window(samples)) + "."}
	for _, m := range c.measures {
		parts = append(parts, fmt.Sprintf("%s is %s, and was at most %s.", m.name, c.format(m.value(samples[len(samples)-1])), c.format(m.peak(samples))))
	}
	return strings.Join(parts, " ")
}

// window returns the seconds that a chart spans, up to its last sample.
func window(samples []*hutchv1.Sample) int32 {
	had := samples[len(samples)-1].At.AsTime().Sub(samples[0].At.AsTime())
	for _, seconds := range []int32{60, 120, 300, 900, 1800} {
		if had <= time.Duration(seconds)*time.Second {
			return seconds
		}
	}
	return limits.Samples * limits.SampleSeconds
}

// paths returns a measure's line, and the area below it. Both break where the sandbox was paused.
func (m measure) paths(samples []*hutchv1.Sample, top float64) (line, area string) {
	end, seconds := samples[len(samples)-1].At.AsTime(), float64(window(samples))
	x := func(s *hutchv1.Sample, before float64) int {
		return int(max(0, math.Round(chartWidth*(1-(end.Sub(s.At.AsTime()).Seconds()+before)/seconds))))
	}
	var lines, areas strings.Builder
	for len(samples) > 0 {
		n := 1
		for n < len(samples) && samples[n].At.AsTime().Sub(samples[n-1].At.AsTime()).Seconds() < samples[n].Seconds+1 {
			n++
		}
		y := func(i int) int { return int(math.Round(chartHeight * (1 - m.value(samples[i])/top))) }
		from, to := x(samples[0], samples[0].Seconds), x(samples[n-1], 0)
		run := fmt.Appendf(nil, "M%d %d", from, y(0))
		for i := range n {
			if i == 0 || i == n-1 || y(i) != y(i-1) || y(i) != y(i+1) {
				run = fmt.Appendf(run, "L%d %d", x(samples[i], 0), y(i))
			}
		}
		lines.Write(run)
		fmt.Fprintf(&areas, "%sL%d %dH%dZ", run, to, chartHeight, from)
		samples = samples[n:]
	}
	return lines.String(), areas.String()
}

// tabled returns a few samples from all over the window, newest first.
func tabled(samples []*hutchv1.Sample) (few []*hutchv1.Sample) {
	const rows = 12
	for i, s := range slices.Backward(samples) {
		if (len(samples)-1-i)%((len(samples)+rows-1)/rows) == 0 {
			few = append(few, s)
		}
	}
	return few
}
