.PHONY: demo
demo:
	@echo "Checking the distribution's packages"
	@scripts/packages.sh install build fetch
	@echo "Checking for NVIDIA's cuDNN, a large download the first time"
	@$(FETCH) cuda13 >/dev/null
	@echo "Building gputrace"
	@$(MAKE) --no-print-directory -s -j$(shell nproc) all
	@CC="$(CC)" tests/demo/demo.sh $(BUILD) "$$($(FETCH) cuda13)" $(BUILD)/demo
