bfloat_sources =

bfloat_simd_sources =
