// The 4-way int8 dot product, in each vendor's spelling. The host defines one DOT_ macro as 1.
#include "primitives.cl"

#if DOT_QUALCOMM
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
#elif DOT_ARM
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif

// sum + the dot product of two words of signed bytes. With `positive`, no byte of `weights` is negative.
INLINE int dot4(uint weights, bool positive, uint codes, int sum) {
#if DOT_PTX
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(codes));
  return sum;
#elif DOT_KHRONOS
  return sum + dot_4x8packed_ss_int(weights, codes);
#elif DOT_ARM
  return sum + arm_dot(as_char4(weights), as_char4(codes));
#elif DOT_QUALCOMM
  // Its second operand is unsigned, so signed weights are raised by 128. All rows share the correction.
  if (positive) return qcom_dot8_acc(codes, weights, sum);
  return qcom_dot8_acc(codes, weights ^ 0x80808080u, sum) - qcom_dot8_acc(codes, 0x80808080u, 0);
#elif DOT_AMD && (defined(__GFX11__) || defined(__GFX12__))
  return __builtin_amdgcn_sudot4(true, as_int(weights), true, as_int(codes), sum, false);
#elif DOT_AMD
  return __builtin_amdgcn_sdot4(as_int(weights), as_int(codes), sum, false);
#else
  const int4 products = convert_int4(as_char4(weights)) * convert_int4(as_char4(codes));
  return sum + (products.x + products.y) + (products.z + products.w);
#endif
}

INLINE int dot16(uint4 weights, bool positive, uint4 codes, int sum) {
  sum = dot4(weights.y, positive, codes.y, dot4(weights.x, positive, codes.x, sum));
  return dot4(weights.w, positive, codes.w, dot4(weights.z, positive, codes.z, sum));
}
