package machine

func processor() (vendor, signature uint32)
