// As much of CUDA as histogram.cu uses, with the rules that a GPU would punish turned into errors.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "scheduler.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("cuda_shared")))
#define threadIdx emulator::thread_index()
#define blockIdx emulator::block_index()
#define gridDim emulator::grid_size()
#define __syncthreads() emulator::sync_block(__LINE__)
#define __syncwarp() emulator::sync_warp(__LINE__)
#define __shfl_xor_sync(mask, value, lanes) \
    (emulator::require(mask == ~0u, "only whole warps are emulated"), emulator::shuffle_xor(value, lanes, __LINE__))

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

struct __half {
    _Float16 value;
    __half() = default;
    explicit __half(float wide) : value(wide) {}
    explicit operator float() const { return value; }
};

struct __nv_bfloat16 {
    uint16_t bits;
    __nv_bfloat16() = default;
    explicit __nv_bfloat16(float wide) {
        const uint32_t all = __builtin_bit_cast(uint32_t, wide);
        bits = wide != wide ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;  // to nearest, ties to even
    }
    explicit operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
};

namespace emulator {

// An asynchronous copy spoils its target at once and fills it only when it is committed and waited for.
struct Copies {
    uint4* targets[16];
    const uint4* sources[16];
    int issued, committed;
};
inline Copies copies[256];

// The mutation tests number the barriers and bounds checks, and remove one at a time.
inline int removed = -1;
inline bool inside_unless_removed(int number, int index, int limit) { return number == removed || index < limit; }

}  // namespace emulator

inline void __pipeline_memcpy_async(void* target, const void* source, size_t bytes) {
    emulator::require(bytes == 16 && (uintptr_t(target) | uintptr_t(source)) % 16 == 0, "misaligned 16-byte copy");
    emulator::require(emulator::is_shared(target) && !emulator::is_shared(source), "copies go from global to shared");
    emulator::Copies& own = emulator::copies[threadIdx.x];
    own.sources[own.issued] = static_cast<const uint4*>(source);
    *(own.targets[own.issued++] = static_cast<uint4*>(target)) = {~0u, ~0u, ~0u, ~0u};
}

inline void __pipeline_commit() { emulator::copies[threadIdx.x].committed = emulator::copies[threadIdx.x].issued; }

inline void __pipeline_wait_prior(size_t groups) {
    emulator::Copies& own = emulator::copies[threadIdx.x];
    emulator::require(groups == 0 && own.committed == own.issued, "only waiting for all committed copies is emulated");
    for (int i = 0; i < own.issued; ++i) *own.targets[i] = *own.sources[i];
    own.issued = own.committed = 0;
}

// Each lane computes a 2 x 4 patch of the product from its own copies of the operands. So WMMA calls synchronise
// nothing here, and fragments have no member that a kernel could index.
namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major {
    static constexpr bool by_rows = true;
};
struct col_major {
    static constexpr bool by_rows = false;
};
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment;
template <class T, class Layout>
struct fragment<matrix_a, 16, 16, 16, T, Layout> {
    float lines[2][16];
};
template <class T, class Layout>
struct fragment<matrix_b, 16, 16, 16, T, Layout> {
    float lines[4][16];
};
template <>
struct fragment<accumulator, 16, 16, 16, float> {
    float patch[2][4];
};
using Accumulator = fragment<accumulator, 16, 16, 16, float>;

inline int patch_row() { return threadIdx.x % 8 * 2; }
inline int patch_column() { return threadIdx.x % 32 / 8 * 4; }

// The CUDA guide asks for a 32-byte pointer and a 16-byte stride, PTX for 32 bytes of both.
template <class T>
void check_access(const T* matrix, unsigned stride) {
    emulator::require(uintptr_t(matrix) % 32 == 0, "a WMMA pointer must be a multiple of 32 bytes");
    emulator::require(stride >= 16 && stride * sizeof(T) % 32 == 0, "a WMMA stride must be a multiple of 32 bytes");
    emulator::require(emulator::is_shared(matrix), "WMMA is meant to work on shared memory here");
    emulator::in_unison(matrix, stride);
}

template <int LINES, class T>
void load_lines(float (&lines)[LINES][16], const T* matrix, unsigned stride, int first, bool dense) {
    check_access(matrix, stride);
    for (int line = 0; line < LINES; ++line)
        for (int k = 0; k < 16; ++k)
            lines[line][k] = float(dense ? matrix[(first + line) * stride + k] : matrix[k * stride + first + line]);
}

template <class T, class Layout>
void load_matrix_sync(fragment<matrix_a, 16, 16, 16, T, Layout>& a, const T* matrix, unsigned stride) {
    load_lines(a.lines, matrix, stride, patch_row(), Layout::by_rows);
}

template <class T, class Layout>
void load_matrix_sync(fragment<matrix_b, 16, 16, 16, T, Layout>& b, const T* matrix, unsigned stride) {
    load_lines(b.lines, matrix, stride, patch_column(), !Layout::by_rows);
}

inline void fill_fragment(Accumulator& sum, float value) {
    for (auto& row : sum.patch)
        for (float& cell : row) cell = value;
}

template <class T, class LayoutA, class LayoutB>
void mma_sync(Accumulator& d, const fragment<matrix_a, 16, 16, 16, T, LayoutA>& a,
              const fragment<matrix_b, 16, 16, 16, T, LayoutB>& b, const Accumulator& c) {
    emulator::in_unison(nullptr, 0);
    for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 4; ++j) {
            float sum = c.patch[i][j];
            for (int k = 0; k < 16; ++k) sum += a.lines[i][k] * b.lines[j][k];
            d.patch[i][j] = sum;
        }
}

inline void store_matrix_sync(float* matrix, const Accumulator& sum, unsigned stride, layout_t layout) {
    check_access(matrix, stride);
    for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 4; ++j) {
            const int row = patch_row() + i, column = patch_column() + j;
            matrix[layout == mem_row_major ? row * stride + column : column * stride + row] = sum.patch[i][j];
        }
}

}  // namespace nvcuda::wmma
