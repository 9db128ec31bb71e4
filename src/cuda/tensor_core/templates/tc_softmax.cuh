// What the attention templates share.
namespace tc {

TC_INLINE float minus_infinity() { return __int_as_float(0xff800000); }

// What to subtract from a row of scores, which may be all masked.
TC_INLINE float usable_peak(float peak) { return peak == minus_infinity() ? 0.0f : peak; }

// Over the four lanes that share a row.
TC_INLINE float row_peak(float peak) {
  peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 1));
  return fmaxf(peak, __shfl_xor_sync(~0u, peak, 2));
}

TC_INLINE float row_total(float total) {
  total += __shfl_xor_sync(~0u, total, 1);
  return total + __shfl_xor_sync(~0u, total, 2);
}

template <class C>
TC_INLINE float row_scale(float total) {
  return C::kZeroMaskedRows && total == 0 ? 0.0f : fast_reciprocal(total);
}

// Where an earlier kernel gives the number of keys, it may even be 0.
template <class Epilogue>
constexpr bool kLoadsKeyCount = requires(Epilogue epilogue) { epilogue.values_in_use(); };

template <class Epilogue>
TC_INLINE int values_in_use(const Epilogue& epilogue) {
  if constexpr (kLoadsKeyCount<Epilogue>) {
    return epilogue.values_in_use();
  } else {
    return epilogue.keys_in_use();
  }
}

}  // namespace tc
