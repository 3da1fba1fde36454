// Follows the kernels' source, and makes it a program that does one launch:
//
//     program KERNEL BLOCKS THREADS REVERSED REMOVED < arguments > buffers that the kernel may write
//
// Each argument is a line that names its type, then its bytes. Each buffer gets an allocation of exactly its size.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

namespace emulator {

template <class T> constexpr const char* TYPE_NAME = nullptr;
template <> constexpr const char* TYPE_NAME<float> = "float32";
template <> constexpr const char* TYPE_NAME<long long> = "int64";
template <> constexpr const char* TYPE_NAME<__half> = "float16";
template <> constexpr const char* TYPE_NAME<__nv_bfloat16> = "bfloat16";

// A buffer may come in pieces far apart, so that offsets past 32 bits can be tried in little memory.
struct Argument {
    char kind[16], type[16];
    size_t pieces, piece_bytes, stride, misalignment;
    char* data;
    bool writable;
};
Argument arguments[32];
int argument_count;

void read_arguments() {
    for (char line[128]; fgets(line, sizeof line, stdin); ++argument_count) {
        Argument& a = arguments[argument_count];
        sscanf(line, "%15s %15s %zu %zu %zu %zu", a.kind, a.type, &a.pieces, &a.piece_bytes, &a.stride, &a.misalignment);
        if (a.pieces == 0) continue;
        const size_t bytes = a.misalignment + (a.pieces - 1) * a.stride + a.piece_bytes;
        void* block = nullptr;
        if (a.pieces > 1) block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        else require(posix_memalign(&block, 64, bytes) == 0, "out of memory");
        a.data = static_cast<char*>(block) + a.misalignment;
        for (size_t i = 0; i < a.pieces; ++i)
            require(fread(a.data + i * a.stride, 1, a.piece_bytes, stdin) == a.piece_bytes, "truncated argument");
    }
}

void expect(const Argument& a, const char* kind, const char* type) {
    require(!strcmp(a.kind, kind) && (!a.data || !strcmp(a.type, type)), "an argument is not of its parameter's type");
}

template <class T>
struct As {
    static void check(Argument& a) { expect(a, "value", TYPE_NAME<T>); }
    static T get(const Argument& a) { return *reinterpret_cast<T*>(a.data); }
};
template <class T>
struct As<const T*> {
    static void check(Argument& a) { expect(a, "pointer", TYPE_NAME<T>); }
    static const T* get(const Argument& a) { return reinterpret_cast<T*>(a.data); }
};
template <class T>
struct As<T*> {
    static void check(Argument& a) { expect(a, "pointer", TYPE_NAME<T>), a.writable = true; }
    static T* get(const Argument& a) { return reinterpret_cast<T*>(a.data); }
};

template <class... Parameters>
void run_if_named(char** options, const char* name, void (*kernel)(Parameters...), int threads) {
    if (strcmp(options[1], name)) return;
    require(atoi(options[3]) == threads, "the block is not of the size that the kernel was compiled for");
    require(argument_count == sizeof...(Parameters), "wrong number of arguments");
    int checked = 0;
    (As<Parameters>::check(arguments[checked++]), ...);
    static void (*chosen)(Parameters...);
    chosen = kernel;
    launch(atoi(options[2]), threads, atoi(options[4]), [] {
        struct Call {  // braces evaluate arguments in order
            Call(Parameters... values) { chosen(values...); }
        };
        int next = 0;
        Call{As<Parameters>::get(arguments[next++])...};
        require(copies[threadIdx.x].issued == 0, "a thread ends with a copy still in flight");
    });
    for (const Argument& a : arguments)
        if (a.writable && a.data) fwrite(a.data, 1, a.piece_bytes, stdout);
    for (int i = 0; i < argument_count; ++i) putchar(arguments[i].writable && arguments[i].data);
    exit(0);
}

}  // namespace emulator

int main(int, char** options) {
    emulator::removed = atoi(options[5]);
    emulator::read_arguments();
    emulator::run_if_named(options, "project_tokens", project_tokens, THREADS);
    emulator::run_if_named(options, "pool_bins", pool_bins, SUMMING_THREADS);
    emulator::run_if_named(options, "backpropagate", backpropagate, THREADS);
    emulator::run_if_named(options, "sum_blocks", sum_blocks, SUMMING_THREADS);
    emulator::require(false, "no such kernel");
}
