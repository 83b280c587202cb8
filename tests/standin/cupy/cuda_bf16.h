// CUDA C++ on one CPU thread. It takes the place of the only header that our kernels include.
//
// Blocks run one after another, and each CUDA thread is a fiber. A warp runs as far ahead as it can before the next one
// starts, in forward or in reversed order, so a missing barrier gives a wrong answer in at least one of the two.

#pragma once
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static

struct Index {
  unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

enum Fault { NONE, DEADLOCK, WRONG_ARGUMENTS, MISALIGNED, OUT_OF_BOUNDS };
struct Barrier {
  int waiting, round;
};
struct Fiber {
  jmp_buf place;
  bool exists, done;
  alignas(16) char stack[64 * 1024];
};

static Fiber fibers[1024];
static jmp_buf scheduler;
static Barrier block_barrier, warp_barriers[32];
static long progress;
static Fault fault;
static void (*body)(void**);
static void** arguments;

// ucontext makes a stack once. After that, switching by longjmp saves a system call each time.
__attribute__((noinline)) static void yield() {
  if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void serve() {
  for (;; yield()) {
    body(arguments);
    fibers[threadIdx.x].done = true, ++progress;
  }
}

__attribute__((noinline)) static void resume(Fiber& fiber) {
  if (_setjmp(scheduler)) return;
  if (fiber.exists) _longjmp(fiber.place, 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack, context.uc_stack.ss_size = sizeof fiber.stack;
  makecontext(&context, serve, 0);
  fiber.exists = true;
  setcontext(&context);
}

static void wait(Barrier& barrier, int count) {
  const int round = barrier.round;
  ++progress;
  if (++barrier.waiting == count) barrier.waiting = 0, ++barrier.round;
  do yield();
  while (barrier.round == round);
}

// Every lane offers a value, and sees all 32.
template <class T>
const T* exchange(const T& mine) {
  static T offered[32][2][32];
  Barrier& barrier = warp_barriers[threadIdx.x / 32];
  T* lanes = offered[threadIdx.x / 32][barrier.round % 2];
  lanes[threadIdx.x % 32] = mine;
  wait(barrier, 32);
  return lanes;
}

static void run_block(bool reversed) {
  const int warps = blockDim.x / 32;
  block_barrier = {};
  memset(warp_barriers, 0, sizeof warp_barriers);
  for (unsigned thread = 0; thread < blockDim.x; ++thread) fibers[thread].done = false;
  for (int left = blockDim.x; left && !fault;) {
    const long at_start = progress;
    for (int warp = 0; warp < warps; ++warp) {
      for (long before = -1; progress != before;) {
        before = progress;
        for (int thread = warp * 32; thread < warp * 32 + 32; ++thread) {
          threadIdx.x = reversed ? blockDim.x - 1 - thread : thread;
          Fiber& fiber = fibers[threadIdx.x];
          if (fiber.done) continue;
          resume(fiber);
          left -= fiber.done;
        }
      }
    }
    if (progress == at_start) fault = DEADLOCK;
  }
}

template <auto kernel, class... Parameters, size_t... I>
int launch(std::index_sequence<I...>, int blocks, int threads, bool reversed, void** values, int* sizes, int count) {
  if (sizes && (count != sizeof...(I) || ((sizes[I] != sizeof(Parameters)) || ...))) return WRONG_ARGUMENTS;
  body = [](void** values) { kernel(*static_cast<Parameters*>(values[I])...); };
  arguments = values, gridDim.x = blocks, blockDim.x = threads, fault = NONE;
  for (int block = 0; block < blocks && !fault; ++block) {
    blockIdx.x = reversed ? blocks - 1 - block : block;
    run_block(reversed);
  }
  if (fault) {
    for (Fiber& fiber : fibers) fiber.exists = false;  // some are stuck in the middle of the kernel
  }
  return fault;
}

// The arguments arrive as the driver takes them: an array of pointers.
template <auto kernel, class... Parameters>
auto launcher(void (*)(Parameters...)) {
  return +[](int blocks, int threads, bool reversed, void** values, int* sizes, int count) {
    return launch<kernel, Parameters...>(std::index_sequence_for<Parameters...>{}, blocks, threads, reversed, values,
                                         sizes, count);
  };
}

[[noreturn]] static void stop(Fault reason) {
  fault = reason, fibers[threadIdx.x].done = true, ++progress;
  _longjmp(scheduler, 1);
}

}  // namespace emulator

// What -fsanitize=alignment,bounds calls.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) { emulator::stop(emulator::MISALIGNED); }
extern "C" void __ubsan_handle_out_of_bounds(void*, void*) { emulator::stop(emulator::OUT_OF_BOUNDS); }

inline void __syncthreads() { emulator::wait(emulator::block_barrier, blockDim.x); }
inline void __syncwarp() { emulator::wait(emulator::warp_barriers[threadIdx.x / 32], 32); }
inline float __shfl_xor_sync(unsigned, float value, int distance) {
  return emulator::exchange(value)[threadIdx.x % 32 ^ distance];
}
inline void atomicAdd(float* place, float value) { *place += value; }

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
extern "C" float fmaxf(float, float) noexcept, sqrtf(float) noexcept, logf(float) noexcept, expf(float) noexcept;
extern "C" float fminf(float, float) noexcept, tanhf(float) noexcept;
#define __expf expf
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

struct __nv_bfloat16 {
  unsigned short bits;

  __nv_bfloat16() = default;
  explicit __nv_bfloat16(float value) {  // to the nearest, and ties to even
    const unsigned wide = __builtin_bit_cast(unsigned, value);
    bits = value != value ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};
inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 value) { return value.bits; }

// mma.sync m16n8k16, with the register layout of the PTX manual.
__attribute__((no_sanitize("undefined"))) inline void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  struct Registers {
    __nv_bfloat16 a[8], b[4];
  } mine;
  memcpy(mine.a, a, sizeof a), memcpy(mine.b, b, sizeof b);
  const Registers* lanes = emulator::exchange(mine);
  for (int i = 0, lane = threadIdx.x % 32; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) {
      c[i] += float(lanes[row % 8 * 4 + k % 8 / 2].a[k % 2 + row / 8 * 2 + k / 8 * 4]) *
              float(lanes[column * 4 + k % 8 / 2].b[k % 2 + k / 8 * 2]);
    }
  }
}
