package keys

// WrapBackupKey seals the key of one backup under a data key. Only a holder of that can make or open the result.
func WrapBackupKey(dataKey, fileKey []byte) []byte {
	return seal(nil, deriveAEAD(dataKey, "backup"), fileKey, nil)
}

// UnwrapBackupKey is the reverse of WrapBackupKey. Its only error is [ErrUnopenable].
func UnwrapBackupKey(dataKey, wrapped []byte) ([]byte, error) {
	return open(deriveAEAD(dataKey, "backup"), wrapped, nil)
}
