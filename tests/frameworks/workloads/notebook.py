"""Stands in for a notebook's page: sends cells to a kernel, and writes what came of each to cells.json."""

import json
import os
import sys
from pathlib import Path

from jupyter_client.manager import start_new_kernel


def run_cell(client, cell):
    outcome = {"text": "", "result": {}, "errors": []}

    def take(message):
        content = message["content"]
        outcome["text"] += content.get("text", "")
        outcome["result"] |= content.get("data", {})
        outcome["errors"] += [content["ename"]] if "ename" in content else []

    reply = client.execute_interactive(cell, output_hook=take, stop_on_error=False, timeout=200)
    return outcome | {"status": reply["content"]["status"]}


def main():
    request = json.loads(sys.argv[1])
    environment = os.environ | {"LD_PRELOAD": request["preload"]}
    manager, client = start_new_kernel(kernel_name=request["kernel"], env=environment)
    try:
        Path("cells.json").write_text(json.dumps([run_cell(client, cell) for cell in request["cells"]]))
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


if __name__ == "__main__":
    main()
