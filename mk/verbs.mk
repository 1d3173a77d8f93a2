.PHONY: test-verbs

test-verbs: ## run the verbs transport's tests and the comm suite on this machine's InfiniBand or RoCE card
	GORUN_TEST_VERBS=device $(GO) test -count=1 -p 1 $(TESTFLAGS) ./transport/rdma ./comm
