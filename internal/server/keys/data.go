package keys

// Seal hides data that belongs to one record, so that what the database has
// deleted cannot be read from its free pages or its backups without the secret.
func (v *Vault) Seal(record string, data []byte) []byte {
	return v.aead.Seal([]byte{sealVersion}, nil, data, []byte("data\x00"+record))
}

// Unseal returns what Seal hid for the same record.
func (v *Vault) Unseal(record string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != sealVersion {
		return nil, ErrWrongSecret
	}
	data, err := v.aead.Open(nil, nil, sealed[1:], []byte("data\x00"+record))
	if err != nil {
		return nil, ErrWrongSecret
	}
	return data, nil
}
