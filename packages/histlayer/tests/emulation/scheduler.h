// Runs a grid on the CPU: one fiber per CUDA thread, one block after another.
#pragma once

namespace emulator {

struct Index {
    unsigned x;
};

Index thread_index();
Index block_index();
Index grid_size();

void sync_block(int line);
void sync_warp(int line);
float shuffle_xor(float value, int lane_mask, int line);
// Records a step that all lanes of a warp must take together, with the same arguments.
void in_unison(const void* pointer, unsigned detail);

bool is_shared(const void* pointer);
void require(bool condition, const char* complaint);
void launch(unsigned blocks, unsigned threads, bool reversed, void (*kernel)());

}  // namespace emulator
