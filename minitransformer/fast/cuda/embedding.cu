// x = Dropout(size table[id] + sinusoids[position]). An id below 0 is the start of a sentence, whose vector is zero.

#include "common.cuh"

// A thread takes one pack.
template <class T>
__global__ void embed_forward(const float* table, const int* ids, const float* sinusoids, const int* positions, T* x,
                              int rows, int d, float size, unsigned long long key, unsigned threshold, float scale) {
  const offset element = thread_in_grid() * PACK;
  if (element >= offset(rows) * d) return;
  const int row = element / d, column = element % d;
  float values[PACK], vector[PACK] = {};
  load(values, sinusoids + offset(positions[row]) * d + column);
  if (ids[row] >= 0) load(vector, table + offset(ids[row]) * d + column);
#pragma unroll
  for (int i = 0; i < PACK; ++i) values[i] += size * vector[i];
  Dropout{key, threshold, scale}.apply(values, element);
  store(x + element, values);
}

// Ids repeat, so the additions are atomic. A thread takes one element, so that a warp's additions are neighbours.
template <class T>
__global__ void embed_backward(const T* dx, const int* ids, float* dtable, int rows, int d, float size,
                               unsigned long long key, unsigned threshold, float scale) {
  const offset element = thread_in_grid();
  if (element >= offset(rows) * d) return;
  const int id = ids[element / d];
  const float factor = Dropout{key, threshold, scale}.factor(unsigned(element / 2), element % 2);
  if (id >= 0) atomicAdd(dtable + offset(id) * d + element % d, size * factor * float(dx[element]));
}
