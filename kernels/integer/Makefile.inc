integer_sources =

integer_simd_sources =
