# make fault   the long fault run; docs/faults.md says what it does

.PHONY: fault

# Seed 0 picks one, and prints it.
FAULT_SEED ?= 0
FAULT_ROUNDS ?= 10
FAULT_LEASE ?= 2s

# A run that skipped would prove nothing.
fault: STRICT = 1
fault: PARTS = redis postgres
fault: released
	$(GO_TEST) -timeout=0 -v -run '^TestLawsHold' ./e2e/fault \
		-fault.seed=$(FAULT_SEED) -fault.rounds=$(FAULT_ROUNDS) -fault.lease=$(FAULT_LEASE)
