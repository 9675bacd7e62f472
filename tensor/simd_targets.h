// Include this before any Highway header. Each target is one more compilation of every kernel, so
// those that add nothing to these kernels are left out. SSE2, SSE4, AVX2 and AVX-512 remain.

#ifndef OUTFEED_TENSOR_SIMD_TARGETS_H_
#define OUTFEED_TENSOR_SIMD_TARGETS_H_

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)

#endif  // OUTFEED_TENSOR_SIMD_TARGETS_H_
