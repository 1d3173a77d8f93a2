package rdma

// Port names the card and the port that l uses, such as "mlx5_0:1".
func (l *Link) Port() string { return l.port.String() }
