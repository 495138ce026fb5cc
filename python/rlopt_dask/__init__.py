"""The bridge between rlopt and Dask. It serves rlopt's own commands, which carry it with them."""
