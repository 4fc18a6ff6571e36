"""The parts of bench/compare: the systems, the work that is run on them, and the report."""
