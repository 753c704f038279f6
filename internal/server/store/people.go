package store

// EndSignIns removes all that a person could still use without signing in again.
func (tx *Tx) EndSignIns(subject string) error {
	if err := tx.ForgetCodesOf(subject); err != nil {
		return err
	}
	return tx.do(`DELETE FROM person_sign_ins WHERE subject = $1`, subject)
}

// ForgetLeaver removes the secrets that are kept for a person.
func (tx *Tx) ForgetLeaver(subject string, nowMS int64) error {
	if err := tx.do(`DELETE FROM linked_accounts WHERE subject = $1`, subject); err != nil {
		return err
	}
	return tx.ForgetRoles(subject, nowMS)
}
