package e2e

func init() {
	pageRoutes["GET /approvals/count"] = route{needs: "org.read"}
}
