"""Rewrites `common/api/` from the pinned headers. Run it as `make tables`."""

from pathlib import Path

from tables.merge import tables

for name, text in tables().items():
    (Path(__file__).resolve().parents[1] / "common/api" / name).write_text(text)
    print(f"common/api/{name}: {len(text.splitlines())} rows")
