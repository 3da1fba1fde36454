// The schedule is as unfair as CUDA allows: each lane, and each warp, runs until it has to wait. ThreadSanitizer is
// told of no order between fibers except that of __syncthreads and __syncwarp; a shuffle does not order memory.
// This file is compiled without instrumentation, so its own bookkeeping raises no alarm.
#include "scheduler.h"

#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>
#include <stdint.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

extern char __start_cuda_shared[], __stop_cuda_shared[];

namespace emulator {
namespace {

constexpr unsigned MAX_THREADS = 256, STACK_BYTES = 64 << 10;

struct Barrier {
    unsigned arrived, generation;
    int line;
    char clocks[2];  // two, or an early arrival at the next generation would pass for one at this
};

struct Fiber {
    ucontext_t context;
    void* race_state;
    const Barrier* awaited;
    unsigned generation;
    uint64_t history;
    bool done;
};

alignas(4096) char stacks[MAX_THREADS][STACK_BYTES];
Fiber fibers[MAX_THREADS], host;
Barrier block_barrier, warp_barriers[MAX_THREADS / 32];
float shuffled[2][MAX_THREADS];
unsigned thread, block, block_count, thread_count;
void (*body)();
char block_start, block_end;

#ifdef FIND_RACES
void publish(void* clock) { __tsan_release(clock); }
void observe(void* clock) { __tsan_acquire(clock); }
void create_race_state(Fiber& fiber) { fiber.race_state = &fiber == &host ? __tsan_get_current_fiber() : __tsan_create_fiber(0); }
void leave_for(Fiber& to) { __tsan_switch_to_fiber(to.race_state, __tsan_switch_to_fiber_no_sync); }
void arrive(bool) {}
#else
const void* host_stack;
size_t host_stack_bytes;
void publish(void*) {}
void observe(void*) {}
void create_race_state(Fiber&) {}
void leave_for(Fiber& to) {
    if (&to == &host) __sanitizer_start_switch_fiber(nullptr, host_stack, host_stack_bytes);
    else __sanitizer_start_switch_fiber(nullptr, stacks[&to - fibers], STACK_BYTES);
}
void arrive(bool from_host) {
    __sanitizer_finish_switch_fiber(nullptr, from_host ? &host_stack : nullptr, from_host ? &host_stack_bytes : nullptr);
}
#endif

void transfer(Fiber& from, Fiber& to) {
    leave_for(to);
    swapcontext(&from.context, &to.context);
    arrive(&to == &host);
}

void wait_at(Barrier& barrier, unsigned count, int line, bool orders_memory) {
    Fiber& self = fibers[thread];
    require(barrier.arrived == 0 || barrier.line == line, "threads wait for each other at different lines");
    in_unison(&barrier, line);
    barrier.line = line;
    self.awaited = &barrier;
    self.generation = barrier.generation;
    if (orders_memory) publish(&barrier.clocks[self.generation % 2]);
    if (++barrier.arrived == count) barrier.arrived = 0, ++barrier.generation;
    transfer(self, host);
    self.awaited = nullptr;
    if (orders_memory) observe(&barrier.clocks[self.generation % 2]);
}

void run_thread_of_every_block() {
    arrive(true);
    for (;;) {
        observe(&block_start);
        body();
        publish(&block_end);
        fibers[thread].done = true;
        transfer(fibers[thread], host);
    }
}

bool advance_warp(unsigned warp, bool reversed) {
    bool moved = false;
    for (unsigned lane = 0; lane < 32; ++lane) {
        thread = 32 * warp + (reversed ? 31 - lane : lane);
        Fiber& fiber = fibers[thread];
        if (fiber.done || (fiber.awaited && fiber.awaited->generation == fiber.generation)) continue;
        transfer(host, fiber);
        moved = true;
    }
    return moved;
}

void run_block(bool reversed) {
    // All ones is NaN in every floating type, so shared memory that is read before it is written shows.
    for (volatile char* byte = __start_cuda_shared; byte < __stop_cuda_shared; ++byte) *byte = -1;
    for (unsigned i = 0; i < thread_count; ++i) fibers[i].done = false;
    publish(&block_start);
    const unsigned warps = thread_count / 32;
    for (bool moved = true; moved;) {
        moved = false;
        for (unsigned warp = 0; warp < warps; ++warp)
            while (advance_warp(reversed ? warps - 1 - warp : warp, reversed)) moved = true;
    }
    observe(&block_end);
    for (unsigned i = 0; i < thread_count; ++i) {
        require(fibers[i].done, "some threads wait at a barrier or shuffle that others never reach");
        require(fibers[i].history == fibers[i / 32 * 32].history, "the lanes of a warp differ in their WMMA calls");
    }
}

}  // namespace

Index thread_index() { return {thread}; }
Index block_index() { return {block}; }
Index grid_size() { return {block_count}; }

void sync_block(int line) { wait_at(block_barrier, thread_count, line, true); }
void sync_warp(int line) { wait_at(warp_barriers[thread / 32], 32, line, true); }

float shuffle_xor(float value, int lane_mask, int line) {
    require(lane_mask > 0 && lane_mask < 32, "a shuffle must stay within its warp");
    Barrier& barrier = warp_barriers[thread / 32];
    float* values = shuffled[barrier.generation % 2];
    values[thread] = value;
    wait_at(barrier, 32, line, false);
    return values[thread ^ lane_mask];
}

void in_unison(const void* pointer, unsigned detail) {
    fibers[thread].history = (fibers[thread].history * 1000003 + uintptr_t(pointer)) * 1000003 + detail;
}

bool is_shared(const void* pointer) { return pointer >= __start_cuda_shared && pointer < __stop_cuda_shared; }

void require(bool condition, const char* complaint) {
    if (condition) return;
    fprintf(stderr, "emulator: %s (block %u, thread %u)\n", complaint, block, thread);
    _exit(3);
}

void launch(unsigned blocks, unsigned threads, bool reversed, void (*kernel)()) {
    require(blocks > 0 && blocks < 1u << 31 && threads % 32 == 0 && threads <= MAX_THREADS, "impossible grid");
    block_count = blocks, thread_count = threads, body = kernel;
    create_race_state(host);
    for (unsigned i = 0; i < threads; ++i) {
        create_race_state(fibers[i]);
        getcontext(&fibers[i].context);
        fibers[i].context.uc_stack = {stacks[i], 0, STACK_BYTES};
        makecontext(&fibers[i].context, run_thread_of_every_block, 0);
        fibers[i].context.uc_stack = {};  // or AddressSanitizer would forget this stack's red zones at every switch
    }
    for (unsigned i = 0; i < blocks; ++i) {
        block = reversed ? blocks - 1 - i : i;
        run_block(reversed);
    }
}

}  // namespace emulator
