"""The parts of the benchmark. Each measures some models, and makes its tables and targets."""
