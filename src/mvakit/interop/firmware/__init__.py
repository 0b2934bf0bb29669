"""Fixed-point models as circuits: their cost, and projects for an FPGA."""
