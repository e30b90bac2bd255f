package gateway

func (m mounter) mountSink() {}
