# make dist    an archive for each of PLATFORMS in dist/, and their SHA256SUMS

.PHONY: dist

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

dist:
	@bash scripts/dist "$(VERSION)" $(PLATFORMS)
