"""Makes the API tables of `common/api/` from NVIDIA's headers."""
