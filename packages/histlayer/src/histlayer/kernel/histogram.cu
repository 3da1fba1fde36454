// The histogram layer in two launches each way:
//
//   forward   project_tokens   reads x once and keeps x . W, which is all that backward needs besides x
//             pool_bins        bins those projections and averages them over each window
//   backward  backpropagate    reads x once, writes its gradient once, and sums parameter gradients per block
//             sum_blocks       adds those sums in a fixed order, so that results repeat
//
// A block walks over tiles of 16 tokens of one item. Each of its warps owns a slice of 128 features, and holds that
// slice of W, and of W's gradient, in registers for the whole walk. Bins are padded to 16 with zeros.
//
// program.py defines the HISTOGRAM_ macros. Every integer argument is a long long, so that one rule converts them all.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <mma.h>

namespace wmma = nvcuda::wmma;

using Element = HISTOGRAM_ELEMENT;
using Parameter = HISTOGRAM_PARAMETER;

constexpr int WARPS = HISTOGRAM_WARPS;
constexpr int THREADS = 32 * WARPS;
constexpr int TILE = 16;
constexpr int BINS = 16;
constexpr int SLICE = 128;
constexpr int SUMMING_THREADS = 256;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

// Every bounds check goes through here, so that the mutation tests can find and remove each one.
INLINE bool inside(int index, int limit) { return index < limit; }

INLINE float response(float z) { return HISTOGRAM_RESPONSE; }
INLINE float slope(float z, float r) { return HISTOGRAM_SLOPE; }

INLINE int lane_index() { return threadIdx.x % 32; }
INLINE int warp_index() { return threadIdx.x / 32; }

// Neighbouring values that move in one instruction.
template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
    T at[N];
};

template <int N, class T>
INLINE Pack<T, N> load(const T* source) {
    return *reinterpret_cast<const Pack<T, N>*>(source);
}

template <int N, class T>
INLINE void store(T* target, const float* values) {
    Pack<T, N> pack;
    UNROLL for (int i = 0; i < N; ++i) pack.at[i] = T(values[i]);
    *reinterpret_cast<Pack<T, N>*>(target) = pack;
}

// The sum over the 16 lanes that hold one token's bins.
INLINE float sum_over_bins(float value) {
    UNROLL for (int step = BINS / 2; step > 0; step /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, step);
    return value;
}

// The windows of adaptive_avg_pool1d. Swapping the two counts gives the windows that hold a token.
struct Span {
    int first, end;
};

INLINE Span span(unsigned index, unsigned parts, unsigned total) {
    return {int(index * total / parts), int(((index + 1) * total + parts - 1) / parts)};
}

struct Tile {
    int item, length;  // the item, and how many of its tokens are not padding
    int first;         // the tile's first token
    int rows, real;    // tokens from `first` on, with and without padding; either may exceed TILE
};

struct Batch {
    const long long* lengths;  // null when nothing is padded
    int items, tokens;

    INLINE int tiles_per_item() const { return (tokens + TILE - 1) / TILE; }
    INLINE int tiles() const { return items * tiles_per_item(); }

    // The host cannot check lengths without waiting for the GPU. An impossible one is -1 here, and NaN in the output.
    INLINE int length(int item) const {
        const long long stated = lengths ? lengths[item] : tokens;
        return stated < 0 || stated > tokens ? -1 : int(stated);
    }

    INLINE Tile tile(int index) const {
        if (!inside(index, tiles())) return {};
        const int item = unsigned(index) / tiles_per_item(), first = unsigned(index) % tiles_per_item() * TILE;
        const int real_tokens = length(item);
        return {item, real_tokens, first, tokens - first, real_tokens - first};
    }

    INLINE long long first_row(const Tile& tile) const { return (long long)tile.item * tokens + tile.first; }
};

struct Input {
    const Element* values;
    long long item_stride, token_stride;
    int features;

    INLINE long long offset(const Tile& tile, int row, int feature) const {
        return tile.item * item_stride + (tile.first + row) * token_stride + feature;
    }
};

struct Weights {
    const Parameter* values;
    int bins, features;

    // Four neighbours, rounded to the type of x as torch's linear would have them.
    INLINE Pack<float, 4> at(int bin, int feature) const {
        Pack<float, 4> rounded = {};
        if (inside(bin, bins) && inside(feature, features)) {
            const Pack<Parameter, 4> stored = load<4>(values + bin * features + feature);
            UNROLL for (int i = 0; i < 4; ++i) rounded.at[i] = float(Element(float(stored.at[i])));
        }
        return rounded;
    }
};

// A warp's slice in plain fp32 arithmetic. Each lane owns four features.
template <class T>
struct ScalarSlice {
    using Factor = float;
    static constexpr int SCRATCH_BYTES = 32;  // none is used
    static constexpr bool FETCHES_TO_SCRATCH = false;
    static constexpr int RESIDENT_WARPS = 8;  // per multiprocessor, which allows 255 registers a thread

    Pack<T, 4> fetched[TILE], tokens[TILE];
    Pack<float, 4> weights[BINS], weight_sums[BINS];

    INLINE explicit ScalarSlice(char*) {}
    INLINE int feature() const { return warp_index() * SLICE + 4 * lane_index(); }

    // Starts to read a tile, with zeros for padding. Nothing waits for it until `receive`.
    INLINE void fetch(const Input& x, const Tile& tile) {
        long long offset = x.offset(tile, 0, feature());
        UNROLL for (int row = 0; row < TILE; ++row, offset += x.token_stride) {
            fetched[row] = {};
            if (inside(row, tile.real) && inside(feature(), x.features)) fetched[row] = load<4>(x.values + offset);
        }
    }

    INLINE void receive() {
        UNROLL for (int row = 0; row < TILE; ++row) tokens[row] = fetched[row];
    }

    // Slot i holds bin i ^ lane, so that `half_product` can halve its sums at each shuffle without choosing among them.
    INLINE void prepare_forward(const Weights& w) {
        UNROLL for (int slot = 0; slot < BINS; ++slot) weights[slot] = w.at(slot ^ (lane_index() % BINS), feature());
    }

    INLINE float dot(int row, int slot, float sum) const {
        UNROLL for (int i = 0; i < 4; ++i) sum += float(tokens[row].at[i]) * weights[slot].at[i];
        return sum;
    }

    // A token's projection on bin lane % 16, summed over the half-warp's features.
    INLINE float half_product(int row) const {
        float sums[BINS / 2];
        UNROLL for (int slot = 0; slot < BINS / 2; ++slot)
            sums[slot] = dot(row, slot, __shfl_xor_sync(WHOLE_WARP, dot(row, slot + BINS / 2, 0.0f), BINS / 2));
        UNROLL for (int step = BINS / 4; step > 0; step /= 2)
            UNROLL for (int slot = 0; slot < BINS / 4; ++slot)
                if (slot < step) sums[slot] += __shfl_xor_sync(WHOLE_WARP, sums[slot + step], step);
        return sums[0];
    }

    // products (TILE, BINS) = tokens . weights
    INLINE void project(float* products, const Tile& tile) {
        UNROLL for (int row = 0; row < TILE; row += 2) {
            float product = 0.0f;
            // Besides skipping padding, the branch stops the compiler from starting all rows at once and spilling.
            if (row < tile.real) {
                const float even = half_product(row), odd = half_product(row + 1);
                const bool upper = lane_index() >= BINS;
                product = (upper ? odd : even) + __shfl_xor_sync(WHOLE_WARP, upper ? even : odd, BINS);
            }
            products[row * BINS + lane_index()] = product;
        }
    }

    INLINE void prepare_backward(const Weights& w) {
        UNROLL for (int bin = 0; bin < BINS; ++bin) {
            weights[bin] = w.at(bin, feature());
            weight_sums[bin] = {};
        }
    }

    // weight_sums += factors (TILE, BINS) transposed . tokens
    INLINE void accumulate(const float* factors) {
        UNROLL for (int row = 0; row < TILE; ++row)
            UNROLL for (int group = 0; group < BINS; group += 4) {
                const Pack<float, 4> factor = load<4>(factors + row * BINS + group);
                UNROLL for (int bin = 0; bin < 4; ++bin)
                    UNROLL for (int i = 0; i < 4; ++i)
                        weight_sums[group + bin].at[i] += factor.at[bin] * float(tokens[row].at[i]);
            }
    }

    // target (rows, features) = factors . weights
    INLINE void write_input_gradient(const float* factors, T* target, int rows, int features) {
        _Pragma("unroll 2") for (int row = 0; row < TILE; ++row) {
            float sums[4] = {};
            UNROLL for (int group = 0; group < BINS; group += 4) {
                const Pack<float, 4> factor = load<4>(factors + row * BINS + group);
                UNROLL for (int bin = 0; bin < 4; ++bin)
                    UNROLL for (int i = 0; i < 4; ++i) sums[i] += factor.at[bin] * weights[group + bin].at[i];
            }
            write(target, row, sums, rows, features);
        }
    }

    INLINE void write_weight_gradient(float* target, int bins, int features) {
        UNROLL for (int bin = 0; bin < BINS; ++bin) write(target, bin, weight_sums[bin].at, bins, features);
    }

    template <class Target>
    INLINE void write(Target* target, int row, const float* values, int rows, int features) {
        if (inside(row, rows) && inside(feature(), features)) store<4>(target + row * features + feature(), values);
    }
};

// The same on tensor cores. Operands and results pass through the warp's own scratch space, because WMMA does not say
// which lane holds which element, and reading x from there keeps global accesses at 16 bytes a lane.
template <class T>
struct TensorSlice {
    using Factor = T;
    using Sum = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;
    template <class Layout>
    using Left = wmma::fragment<wmma::matrix_a, 16, 16, 16, T, Layout>;
    template <class Layout>
    using Right = wmma::fragment<wmma::matrix_b, 16, 16, 16, T, Layout>;

    static constexpr int PARTS = SLICE / 16;
    // Rows are padded against bank conflicts, by 32 bytes since PTX wants every row of a fragment aligned to that.
    static constexpr int OPERAND_STRIDE = SLICE + 16;
    static constexpr int RESULT_STRIDE = SLICE / 2 + 8;  // fp32 results take two turns in the same space
    static constexpr int SCRATCH_BYTES = TILE * OPERAND_STRIDE * sizeof(T);
    static constexpr bool FETCHES_TO_SCRATCH = true;
    static constexpr int RESIDENT_WARPS = __CUDA_ARCH__ >= 750 ? 12 : 8;  // 168 registers; Volta's fragments need more
    static_assert(TILE * RESULT_STRIDE * sizeof(float) <= SCRATCH_BYTES, "results must fit the scratch space");

    char* scratch;
    Right<wmma::col_major> forward_weights[PARTS];
    Right<wmma::row_major> backward_weights[PARTS];
    Sum weight_sums[PARTS];

    INLINE explicit TensorSlice(char* space) : scratch(space) {}
    INLINE T* operand(int row, int column) const { return reinterpret_cast<T*>(scratch) + row * OPERAND_STRIDE + column; }

    // Half a warp spans a row. From sm_80 the copies are asynchronous and take no registers.
    INLINE void fetch(const Input& x, const Tile& tile) {
        const int row = lane_index() / 16, column = lane_index() % 16 * 8, feature = warp_index() * SLICE + column;
        long long offset = x.offset(tile, row, feature);
        UNROLL for (int below = 0; below < TILE; below += 2, offset += 2 * x.token_stride) {
            T* target = operand(row + below, column);
            if (inside(below, tile.real - row) && inside(feature, x.features))
                __pipeline_memcpy_async(target, x.values + offset, 16);
            else
                *reinterpret_cast<uint4*>(target) = {};
        }
        __pipeline_commit();
    }

    INLINE void receive() {
        __pipeline_wait_prior(0);
        __syncwarp();
    }

    template <class Fragment>
    INLINE void load_weights(const Weights& w, Fragment* fragments) {
        UNROLL for (int bin = 0; bin < BINS; ++bin)
            store<4>(operand(bin, 4 * lane_index()), w.at(bin, warp_index() * SLICE + 4 * lane_index()).at);
        __syncwarp();
        UNROLL for (int part = 0; part < PARTS; ++part)
            wmma::load_matrix_sync(fragments[part], operand(0, 16 * part), OPERAND_STRIDE);
        __syncwarp();
    }

    INLINE void prepare_forward(const Weights& w) { load_weights(w, forward_weights); }

    INLINE void project(float* products, const Tile&) {
        Sum sum;
        wmma::fill_fragment(sum, 0.0f);
        UNROLL for (int part = 0; part < PARTS; ++part) {
            Left<wmma::row_major> x;
            wmma::load_matrix_sync(x, operand(0, 16 * part), OPERAND_STRIDE);
            wmma::mma_sync(sum, x, forward_weights[part], sum);
        }
        wmma::store_matrix_sync(products, sum, BINS, wmma::mem_row_major);
    }

    INLINE void prepare_backward(const Weights& w) {
        load_weights(w, backward_weights);
        UNROLL for (int part = 0; part < PARTS; ++part) wmma::fill_fragment(weight_sums[part], 0.0f);
    }

    INLINE void accumulate(const T* factors) {
        Left<wmma::col_major> transposed;
        wmma::load_matrix_sync(transposed, factors, BINS);
        UNROLL for (int part = 0; part < PARTS; ++part) {
            Right<wmma::row_major> x;
            wmma::load_matrix_sync(x, operand(0, 16 * part), OPERAND_STRIDE);
            wmma::mma_sync(weight_sums[part], transposed, x, weight_sums[part]);
        }
    }

    INLINE void write_input_gradient(const T* factors, T* target, int rows, int features) {
        Left<wmma::row_major> left;
        wmma::load_matrix_sync(left, factors, BINS);
        write(target, rows, features, [&](Sum& sum, int part) {
            wmma::fill_fragment(sum, 0.0f);
            wmma::mma_sync(sum, left, backward_weights[part], sum);
        });
    }

    INLINE void write_weight_gradient(float* target, int bins, int features) {
        write(target, bins, features, [&](Sum& sum, int part) { sum = weight_sums[part]; });
    }

    // Writes the slice of target (rows, features) whose parts `compute` gives.
    template <class Target, class Compute>
    INLINE void write(Target* target, int rows, int features, Compute compute) {
        constexpr int WIDTH = 16 / sizeof(Target), LANES_PER_ROW = SLICE / 2 / WIDTH;
        float* results = reinterpret_cast<float*>(scratch);
        UNROLL for (int turn = 0; turn < 2; ++turn) {
            __syncwarp();
            UNROLL for (int part = 0; part < PARTS / 2; ++part) {
                Sum sum;
                compute(sum, turn * PARTS / 2 + part);
                wmma::store_matrix_sync(results + 16 * part, sum, RESULT_STRIDE, wmma::mem_row_major);
            }
            __syncwarp();
            const int column = lane_index() % LANES_PER_ROW * WIDTH;
            const int feature = warp_index() * SLICE + turn * SLICE / 2 + column;
            UNROLL for (int top = 0; top < TILE; top += 32 / LANES_PER_ROW) {
                const int row = top + lane_index() / LANES_PER_ROW;
                const Pack<float, WIDTH> values = load<WIDTH>(results + row * RESULT_STRIDE + column);
                if (inside(row, rows) && inside(feature, features))
                    store<WIDTH>(target + row * features + feature, values.at);
            }
        }
    }
};

template <class T>
struct Fastest {
    using Slice = ScalarSlice<T>;
};
template <>
struct Fastest<__half> {
    using Slice = TensorSlice<__half>;
};
#if __CUDA_ARCH__ >= 800
template <>
struct Fastest<__nv_bfloat16> {
    using Slice = TensorSlice<__nv_bfloat16>;
};
#endif
using Slice = Fastest<Element>::Slice;

// The bin that a thread looks after, wherever 16 neighbouring threads share a token.
struct Bin {
    int index;
    bool used;
    float center, width;

    INLINE Bin(const Parameter* centers, const Parameter* widths, int bins) {
        index = threadIdx.x % BINS;
        used = inside(index, bins);
        center = used ? float(centers[index]) : 0.0f;
        width = used ? float(widths[index]) : 0.0f;
    }
};

// projected (items, tokens, bins) = x . projection, and zero at padding.
extern "C" __global__ void __launch_bounds__(THREADS, Slice::RESIDENT_WARPS / WARPS)
project_tokens(const Element* __restrict__ x, const Parameter* __restrict__ projection,
               const long long* __restrict__ lengths, float* __restrict__ projected, long long items, long long tokens,
               long long features, long long bins, long long item_stride, long long token_stride) {
    __shared__ __align__(32) char scratch[WARPS][Slice::SCRATCH_BYTES];
    __shared__ __align__(32) float products[WARPS][TILE * BINS];
    const Batch batch = {lengths, int(items), int(tokens)};
    const Input input = {x, item_stride, token_stride, int(features)};

    Slice slice(scratch[warp_index()]);
    slice.prepare_forward({projection, int(bins), int(features)});
    Tile tile = batch.tile(blockIdx.x);
    slice.fetch(input, tile);
    for (int index = blockIdx.x; index < batch.tiles(); index += gridDim.x) {
        const Tile next = batch.tile(index + gridDim.x);
        // The next tile is asked for as soon as the place it goes to is free.
        slice.receive();
        if (!Slice::FETCHES_TO_SCRATCH) slice.fetch(input, next);
        slice.project(products[warp_index()], tile);
        __syncthreads();
        if (Slice::FETCHES_TO_SCRATCH) slice.fetch(input, next);
        _Pragma("unroll 1") for (int cell = threadIdx.x; cell < TILE * BINS; cell += THREADS) {
            const int row = cell / BINS, bin = cell % BINS;
            float sum = 0.0f;
            UNROLL for (int warp = 0; warp < WARPS; ++warp) sum += products[warp][cell];
            if (inside(row, tile.rows) && inside(bin, bins)) projected[(batch.first_row(tile) + row) * bins + bin] = sum;
        }
        __syncthreads();
        tile = next;
    }
}

// y (items, windows, bins). A team of half-warps shares each window, and takes `steps` turns over its tokens.
extern "C" __global__ void __launch_bounds__(SUMMING_THREADS)
pool_bins(const float* __restrict__ projected, const Parameter* __restrict__ centers,
          const Parameter* __restrict__ widths, const long long* __restrict__ lengths, Element* __restrict__ y,
          long long items, long long tokens, long long bins, long long windows, long long team, long long steps,
          float eps) {
    __shared__ float sums[SUMMING_THREADS];
    const Batch batch = {lengths, int(items), int(tokens)};
    const Bin bin(centers, widths, bins);
    const unsigned group = threadIdx.x / BINS, members = team;
    const int member = group % members, output = blockIdx.x * (SUMMING_THREADS / BINS / members) + group / members;
    const bool wanted = inside(output, items * windows);
    const int item = output / int(windows), length = wanted ? batch.length(item) : 0;
    const Span window = span(output % int(windows), windows, length > 0 ? length : 0);

    // The whole warp must reach each shuffle, so every window takes as many steps as the longest.
    float sum = 0.0f;
    _Pragma("unroll 4") for (int step = 0; step < int(steps); ++step) {
        const int token = window.first + step * int(members) + member;
        const bool live = bin.used && inside(token, window.end);
        const float value = live ? projected[(item * tokens + token) * bins + bin.index] : 0.0f;
        const float r = live ? response((value + bin.center) * bin.width) : 0.0f;
        sum += r / (sum_over_bins(r) + eps);
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (wanted && bin.used && member == 0) {
        for (unsigned other = 1; other < members; ++other) sum += sums[threadIdx.x + other * BINS];
        const float mean = length > 0 ? sum / float(window.end - window.first) : length == 0 ? 0.0f : nanf("");
        y[output * bins + bin.index] = Element(mean);
    }
}

// Null pointers mark what nobody needs: grad_x, block_sums, or x when the projection needs no gradient.
// A block's row of block_sums holds its part of the gradients of centers, widths and, with x, projection: 16, 16 and
// bins * features numbers.
extern "C" __global__ void __launch_bounds__(THREADS, Slice::RESIDENT_WARPS / WARPS)
backpropagate(const Element* __restrict__ grad_y, const Element* __restrict__ x, const float* __restrict__ projected,
              const Parameter* __restrict__ projection, const Parameter* __restrict__ centers,
              const Parameter* __restrict__ widths, const long long* __restrict__ lengths, Element* __restrict__ grad_x,
              float* __restrict__ block_sums, long long items, long long tokens, long long features, long long bins,
              long long windows, long long item_stride, long long token_stride, long long grad_item_stride,
              long long grad_stride, float eps) {
    __shared__ __align__(32) char scratch[WARPS][Slice::SCRATCH_BYTES];
    __shared__ __align__(32) Slice::Factor grad_projected[TILE * BINS];
    __shared__ float bin_sums[2][THREADS];
    const Batch batch = {lengths, int(items), int(tokens)};
    const Input input = {x, item_stride, token_stride, int(features)};
    const Bin bin(centers, widths, bins);

    Slice slice(scratch[warp_index()]);
    slice.prepare_backward({projection, grad_x ? int(bins) : 0, int(features)});
    Tile tile = batch.tile(blockIdx.x);
    slice.fetch(input, x ? tile : Tile{});
    float grad_center = 0.0f, grad_width = 0.0f;
    for (int index = blockIdx.x; index < batch.tiles(); index += gridDim.x) {
        _Pragma("unroll 1") for (int cell = threadIdx.x; cell < TILE * BINS; cell += THREADS) {
            const int row = cell / BINS;
            const bool live = bin.used && inside(row, tile.real);
            float offset = 0.0f, grad_share = 0.0f;
            if (live) {
                offset = projected[(batch.first_row(tile) + row) * bins + bin.index] + bin.center;
                const Span holders = span(tile.first + row, tile.length, windows);
                _Pragma("unroll 1") for (int holder = holders.first; holder < holders.end; ++holder) {
                    const Span window = span(holder, windows, tile.length);
                    const Element grad = grad_y[tile.item * grad_item_stride + (holder * bins + bin.index) * grad_stride];
                    grad_share += float(grad) / float(window.end - window.first);
                }
            }
            const float z = offset * bin.width, r = live ? response(z) : 0.0f;
            const float scale = 1.0f / (sum_over_bins(r) + eps);
            const float grad_r = (grad_share - sum_over_bins(grad_share * (r * scale))) * scale;
            const float grad_z = live ? grad_r * (slope(z, r)) : 0.0f;
            grad_center += grad_z * bin.width;
            grad_width += grad_z * offset;
            grad_projected[cell] = Slice::Factor(grad_z * bin.width);
        }
        __syncthreads();
        const Tile next = batch.tile(index + gridDim.x);
        if (x) {
            slice.receive();
            slice.accumulate(grad_projected);
            if (!Slice::FETCHES_TO_SCRATCH) slice.fetch(input, next);
        }
        if (grad_x)
            slice.write_input_gradient(grad_projected, grad_x + batch.first_row(tile) * features, tile.rows, features);
        __syncthreads();
        if (x && Slice::FETCHES_TO_SCRATCH) slice.fetch(input, next);
        tile = next;
    }
    if (!block_sums) return;

    float* own_sums = block_sums + blockIdx.x * (2 * BINS + (x ? bins * features : 0));
    if (x) slice.write_weight_gradient(own_sums + 2 * BINS, bins, features);
    bin_sums[0][threadIdx.x] = grad_center;
    bin_sums[1][threadIdx.x] = grad_width;
    __syncthreads();
    if (inside(threadIdx.x, 2 * BINS)) {
        float sum = 0.0f;
        for (int other = bin.index; other < THREADS; other += BINS) sum += bin_sums[threadIdx.x / BINS][other];
        own_sums[threadIdx.x] = sum;
    }
}

// totals (columns) = the sum over rows of block_sums (rows, columns). A block takes 32 columns, a warp every 8th row.
extern "C" __global__ void __launch_bounds__(SUMMING_THREADS)
sum_blocks(const float* __restrict__ block_sums, Parameter* __restrict__ totals, long long rows, long long columns) {
    __shared__ float sums[SUMMING_THREADS];
    const int column = blockIdx.x * 32 + lane_index();
    const bool wanted = inside(column, columns);
    float sum = 0.0f;
    if (wanted) {
        _Pragma("unroll 8") for (int row = warp_index(); row < int(rows); row += SUMMING_THREADS / 32)
            sum += block_sums[row * columns + column];
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (wanted && warp_index() == 0) {
        for (int other = threadIdx.x + 32; other < SUMMING_THREADS; other += 32) sum += sums[other];
        totals[column] = Parameter(sum);
    }
}
