package e2e

import "maps"

// The target has no sink. TestSinksAreAnOrgsOwn, in e2e/sinks, aims each of these at one that another org has.
func init() {
	const service, absent = "POST /hutch.v1.SinkService/", `{"name": "absent"}`
	maps.Copy(apiRoutes, map[string]route{
		service + "CreateSink":         {needs: "audit.manage", body: `{"name": "new", "kind": "email"}`},
		service + "ListSinks":          {needs: "audit.manage", body: `{}`},
		service + "UpdateSink":         {needs: "audit.manage", refusal: "sink_not_found", body: absent},
		service + "RotateSinkSecret":   {needs: "audit.manage", refusal: "sink_not_found", body: absent},
		service + "DeleteSink":         {needs: "audit.manage", refusal: "sink_not_found", body: absent},
		service + "TestSink":           {needs: "audit.manage", refusal: "sink_not_found", body: absent},
		service + "ReplaySink":         {needs: "audit.manage", refusal: "sink_not_found", body: `{"name": "absent", "fromSeq": 1}`},
		service + "ListSinkDeliveries": {needs: "audit.manage", refusal: "sink_not_found", body: absent},
	})
	maps.Copy(pageRoutes, map[string]route{
		"GET /sinks":         {needs: "audit.manage"},
		"POST /sinks":        {needs: "audit.manage", body: "name=new&kind=email&stream=notifications"},
		"POST /sinks/update": {needs: "audit.manage", refusal: "sink_not_found", body: "name=absent&stream=audit"},
		"POST /sinks/pause":  {needs: "audit.manage", refusal: "sink_not_found", body: "name=absent&paused=true"},
		"POST /sinks/rotate": {needs: "audit.manage", refusal: "sink_not_found", body: "name=absent"},
		"POST /sinks/test":   {needs: "audit.manage", refusal: "sink_not_found", body: "name=absent"},
		"POST /sinks/replay": {needs: "audit.manage", refusal: "sink_not_found", body: "name=absent&from=1"},
		"POST /sinks/delete": {needs: "audit.manage", refusal: "sink_not_found", body: "name=absent"},
	})
}
