package notify

import "github.com/prometheus/client_golang/prometheus"

var (
	requestsDesc = describe("requests_total", "Requests that this replica made to the receiver.", "result")
	droppedDesc  = describe("dropped_total", "Updates that this replica gave up on.")
	pendingDesc  = describe("pending", "Updates that the receiver has yet to be told.")
	failingDesc  = describe("failing", "1 from a delivery that fails until one succeeds.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("breakerd_notify_"+name, help, append([]string{"receiver"}, labels...), nil)
}

// Describe implements [prometheus.Collector].
func (*Notifier) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{requestsDesc, droppedDesc, pendingDesc, failingDesc} {
		out <- desc
	}
}

// Collect implements [prometheus.Collector].
func (n *Notifier) Collect(out chan<- prometheus.Metric) {
	for _, c := range n.current() {
		status, failing := c.describe(), 0.0
		if status.FailingSince != nil {
			failing = 1
		}
		out <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(c.delivered.Load()), c.name, "delivered")
		out <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(c.failed.Load()), c.name, "failed")
		out <- prometheus.MustNewConstMetric(droppedDesc, prometheus.CounterValue, float64(c.dropped.Load()), c.name)
		out <- prometheus.MustNewConstMetric(pendingDesc, prometheus.GaugeValue, float64(status.Pending), c.name)
		out <- prometheus.MustNewConstMetric(failingDesc, prometheus.GaugeValue, failing, c.name)
	}
}
