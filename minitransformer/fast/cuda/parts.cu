// The later parts: GELU and Swish, alone or as a gate; rotary positions; and grouped queries.

#include "common.cuh"

// f(x) = x phi(x), with phi(x) = (1 + tanh(u)) / 2 and u = terms[0] x + terms[1] x^3 + ... The eighth number is the x
// beyond which phi is flat.
struct Activation {
  float value, slope;

  __device__ Activation(float x, const float (&terms)[PACK]) {
    const float near = fminf(fmaxf(x, -terms[7]), terms[7]);
    float u = 0, du = 0;
#pragma unroll
    for (int i = 6; i >= 0; --i) {
      u = u * near * near + terms[i];
      du = du * near * near + (2 * i + 1) * terms[i];
    }
    const float phi = 0.5f + 0.5f * tanhf(u * near);
    value = x * phi;
    slope = phi + 2 * value * (1 - phi) * du;
  }
};

// y = f(h) g, or f(h) if g is null.
template <class T>
__global__ void activate_forward(const T* __restrict__ h, const T* __restrict__ g, const float* terms,
                                 T* __restrict__ y, int rows, int columns) {
  const offset element = thread_in_grid() * PACK;
  if (element >= offset(rows) * columns) return;
  float factors[PACK], values[PACK], gates[PACK] = {};
  load(factors, terms);
  load(values, h + element);
  if (g) load(gates, g + element);
#pragma unroll
  for (int i = 0; i < PACK; ++i) values[i] = Activation(values[i], factors).value * (g ? gates[i] : 1);
  store(y + element, values);
}

// dh = dy f'(h) g, and dg = dy f(h).
template <class T>
__global__ void activate_backward(const T* __restrict__ h, const T* __restrict__ g, const float* terms,
                                  const T* __restrict__ dy, T* __restrict__ dh, T* __restrict__ dg, int rows,
                                  int columns) {
  const offset element = thread_in_grid() * PACK;
  if (element >= offset(rows) * columns) return;
  float factors[PACK], values[PACK], gates[PACK] = {}, gradient[PACK];
  load(factors, terms);
  load(values, h + element);
  load(gradient, dy + element);
  if (g) load(gates, g + element);
#pragma unroll
  for (int i = 0; i < PACK; ++i) {
    const Activation f(values[i], factors);
    values[i] = gradient[i] * f.slope * (g ? gates[i] : 1);
    gates[i] = gradient[i] * f.value;
  }
  store(dh + element, values);
  if (g) store(dg + element, gates);
}

// y = x cos + direction swapped(x) sin, where a head's halves are swapped. The backward has direction -1.
template <class T>
__global__ void rotate(const T* __restrict__ x, const int* positions, const float* waves, T* __restrict__ y, int rows,
                       int columns, int d_k, float direction) {
  const offset element = thread_in_grid();
  if (element >= offset(rows) * columns) return;
  const int i = element % d_k;
  const float* cosines = waves + offset(positions[element / columns]) * 2 * d_k;
  const float partner = float(x[i < d_k / 2 ? element + d_k / 2 : element - d_k / 2]);
  y[element] = T(float(x[element]) * cosines[i] + direction * partner * cosines[d_k + i]);
}

// x has `columns` columns, in heads of `width`. In y, each head stands `copies` times. A thread takes one pack of x.
template <class T>
__global__ void repeat_forward(const T* __restrict__ x, T* __restrict__ y, int rows, int columns, int width,
                               int copies) {
  const offset element = thread_in_grid() * PACK;
  if (element >= offset(rows) * columns) return;
  float values[PACK];
  load(values, x + element);
  for (int copy = 0; copy < copies; ++copy) {
    store(y + (element / width * copies + copy) * width + element % width, values);
  }
}

template <class T>
__global__ void repeat_backward(const T* __restrict__ dy, T* __restrict__ dx, int rows, int columns, int width,
                                int copies) {
  const offset element = thread_in_grid() * PACK;
  if (element >= offset(rows) * columns) return;
  float sum[PACK] = {};
  for (int copy = 0; copy < copies; ++copy) {
    float part[PACK];
    load(part, dy + (element / width * copies + copy) * width + element % width);
#pragma unroll
    for (int i = 0; i < PACK; ++i) sum[i] += part[i];
  }
  store(dx + element, sum);
}
