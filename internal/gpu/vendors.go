package gpu

// vendors lists the drivers in the order in which they are tried.
func vendors() []vendor { return nil }
