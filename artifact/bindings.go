package artifact

func bindings(m *Manifest) (header, python []byte, err error) { return nil, nil, nil }
