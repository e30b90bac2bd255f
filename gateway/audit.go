package gateway

func (m mounter) mountAudit() {}
