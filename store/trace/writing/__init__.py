"""Creates trace files: empty for the collector, converted from sgx-perf, or cut from another."""
