ARM64_PACKAGES ?= ./internal/vec ./internal/exact ./internal/elem

.PHONY: test-arm64 generate
test-arm64: ## run the arm64 build's tests under qemu-user
	GOARCH=arm64 CGO_ENABLED=0 go test -exec qemu-aarch64 -timeout 5m $(ARM64_PACKAGES)

generate: ## rewrite the generated vector kernels
	go generate ./internal/vec
