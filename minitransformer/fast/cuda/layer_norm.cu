// out = gain z + bias, where z = (s - mean(s)) / std(s) and s = x + Dropout(y + b).
//
// A warp takes one row of D columns and holds it in registers: one pack of each slab in each lane. So a row is read
// once, though the mean, the variance and the output each need all of it.

#include "common.cuh"

// With no bias, it is RMSNorm, and no mean is subtracted.
// y and b may be null. So may z and inverse_std, which are saved for backward. X is T, or float under pre-norm.
template <class X, class T, int D>
__global__ void add_norm_forward(const X* __restrict__ x, const T* __restrict__ y, const float* __restrict__ b,
                                 const float* __restrict__ gain, const float* __restrict__ bias, T* __restrict__ out,
                                 T* __restrict__ z, float* inverse_std, int rows, float epsilon, unsigned long long key,
                                 unsigned threshold, float scale) {
  constexpr int SLABS = (D + SLAB - 1) / SLAB;
  const int row = blockIdx.x * WARPS + threadIdx.x / WARP, lane = threadIdx.x % WARP;
  if (row >= rows) return;

  float s[SLABS][PACK] = {}, sum = 0;
#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab) {
    const int column = slab * SLAB + lane * PACK;
    if (column >= D) continue;
    const offset element = offset(row) * D + column;
    float update[PACK] = {}, shift[PACK] = {};
    load(s[slab], x + element);
    if (y) load(update, y + element);
    if (b) load(shift, b + column);
#pragma unroll
    for (int i = 0; i < PACK; ++i) update[i] += shift[i];
    Dropout{key, threshold, scale}.apply(update, element);
#pragma unroll
    for (int i = 0; i < PACK; ++i) sum += s[slab][i] += update[i];
  }
  const float mean = bias ? sum_of_lanes(sum) / D : 0;

  float squares = 0;
#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab) {
    if (slab * SLAB + lane * PACK >= D) continue;
#pragma unroll
    for (int i = 0; i < PACK; ++i) squares += (s[slab][i] - mean) * (s[slab][i] - mean);
  }
  const float inverse = rsqrtf(sum_of_lanes(squares) / D + epsilon);
  if (inverse_std && lane == 0) inverse_std[row] = inverse;

#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab) {
    const int column = slab * SLAB + lane * PACK;
    if (column >= D) continue;
    float normed[PACK], gains[PACK], result[PACK] = {};
    load(gains, gain + column);
    if (bias) load(result, bias + column);
#pragma unroll
    for (int i = 0; i < PACK; ++i) {
      normed[i] = (s[slab][i] - mean) * inverse;
      result[i] += gains[i] * normed[i];
    }
    store(out + offset(row) * D + column, result);
    if (z) store(z + offset(row) * D + column, normed);
  }
}

// With dz = gain dout:  dx = (dz - mean(dz) - z mean(dz z)) / std(s), and dy = Dropout(dx).
// dgain, dbias and db are sums over the rows, so each warp takes many rows and keeps its part of them in registers.
// dy may be null. With `add_to_dx`, dx already holds the gradient from another use of x.
template <class X, class T, int D>
__global__ void add_norm_backward(const T* __restrict__ dout, const T* __restrict__ z,
                                  const float* __restrict__ inverse_std, const float* __restrict__ gain,
                                  X* __restrict__ dx, T* __restrict__ dy, float* dgain, float* dbias, float* db,
                                  bool add_to_dx, int rows, unsigned long long key, unsigned threshold, float scale) {
  constexpr int SLABS = (D + SLAB - 1) / SLAB;
  const int lane = threadIdx.x % WARP;
  float dgain_sums[SLABS][PACK] = {}, dbias_sums[SLABS][PACK] = {}, db_sums[SLABS][PACK] = {};

  for (int row = blockIdx.x * WARPS + threadIdx.x / WARP; row < rows; row += gridDim.x * WARPS) {
    float dz[SLABS][PACK] = {}, normed[SLABS][PACK] = {}, sum_dz = 0, sum_dz_z = 0;
#pragma unroll
    for (int slab = 0; slab < SLABS; ++slab) {
      const int column = slab * SLAB + lane * PACK;
      if (column >= D) continue;
      float gradient[PACK], gains[PACK];
      load(gradient, dout + offset(row) * D + column);
      load(normed[slab], z + offset(row) * D + column);
      load(gains, gain + column);
#pragma unroll
      for (int i = 0; i < PACK; ++i) {
        dbias_sums[slab][i] += gradient[i];
        dgain_sums[slab][i] += gradient[i] * normed[slab][i];
        dz[slab][i] = gradient[i] * gains[i];
        sum_dz += dz[slab][i];
        sum_dz_z += dz[slab][i] * normed[slab][i];
      }
    }
    const float mean_dz = dbias ? sum_of_lanes(sum_dz) / D : 0;
    const float mean_dz_z = sum_of_lanes(sum_dz_z) / D, inverse = inverse_std[row];

#pragma unroll
    for (int slab = 0; slab < SLABS; ++slab) {
      const int column = slab * SLAB + lane * PACK;
      if (column >= D) continue;
      const offset element = offset(row) * D + column;
      float ds[PACK], total[PACK] = {};
      if (add_to_dx) load(total, dx + element);
#pragma unroll
      for (int i = 0; i < PACK; ++i) {
        ds[i] = (dz[slab][i] - mean_dz - normed[slab][i] * mean_dz_z) * inverse;
        total[i] += ds[i];
      }
      store(dx + element, total);
      if (!dy) continue;
      Dropout{key, threshold, scale}.apply(ds, element);
      store(dy + element, ds);
#pragma unroll
      for (int i = 0; i < PACK; ++i) db_sums[slab][i] += ds[i];
    }
  }

#pragma unroll
  for (int slab = 0; slab < SLABS; ++slab) {
    add_slab(dgain, dgain_sums[slab], slab * SLAB, D);
    if (dbias) add_slab(dbias, dbias_sums[slab], slab * SLAB, D);
    if (db) add_slab(db, db_sums[slab], slab * SLAB, D);
  }
}
