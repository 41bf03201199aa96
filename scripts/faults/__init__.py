"""The parts of scripts/test-faults. The tests themselves are in `scenarios`."""
