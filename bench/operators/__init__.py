"""The cases of `bench/run operators`: tables by family, and the means of timing and checking."""
