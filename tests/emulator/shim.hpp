// The part of CUDA C++ that the kernels use, for the host compiler. Like NVRTC, it needs no system header.
#include "runtime.hpp"

#define __global__
#define __device__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
// A local variable cannot be weak, so static shared memory, which is not emulated, does not compile.
#define __shared__ __attribute__((weak))
// Turns `extern __shared__ uint4 shared_memory[]` into a pointer, to an allocation of exactly the launch's size.
#define shared_memory (*emulator_shared_memory)
// Ends the kernel's declaration early, records the bound, and starts the declaration again.
#define __launch_bounds__(threads, ...) \
    emulator_unused(); int emulator::launch_bound = (threads); extern "C" void

#define threadIdx (static_cast<const emulator::Index&>(emulator::thread_index))
#define blockIdx (static_cast<const emulator::Index&>(emulator::block_index))
#define blockDim (static_cast<const emulator::Index&>(emulator::block_size))
#define gridDim (static_cast<const emulator::Index&>(emulator::grid_size))

using size_t = decltype(sizeof 0);
struct alignas(16) ulonglong2 { unsigned long long x, y; };
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline ulonglong2 make_ulonglong2(unsigned long long x, unsigned long long y) { return {x, y}; }

namespace emulator {

inline int lane() { return thread_index.x % warp_size; }

template <class Bits, class T> T shuffle(Wait kind, unsigned mask, T value, int source) {
    return __builtin_bit_cast(T, Bits(meet_warp(kind, mask, __builtin_bit_cast(Bits, value))[source]));
}

inline int first_lane(int width) { return lane() & -width; }
// A source past the end of the lane's group of `width` leaves it with its own value.
inline int within(int source, int width) { return source < first_lane(width) + width ? source : lane(); }

inline unsigned vote(Wait kind, unsigned mask, int predicate) {
    const unsigned long long* votes = meet_warp(kind, mask, predicate != 0);
    unsigned bits = 0;
    for (int i = 0; i < warp_size; ++i) bits |= unsigned(votes[i]) << i;
    return bits;
}

template <class T> void describe_parameter() { report_parameter(__PRETTY_FUNCTION__, sizeof(T)); }
template <class... T> void describe(void (*)(T...)) { (describe_parameter<T>(), ...); }

template <int... I> struct Positions {};
template <class... T, int... I> void call(void (*kernel)(T...), void** arguments, Positions<I...>) {
    kernel(*static_cast<T*>(arguments[I])...);
}
template <class... T> void call(void (*kernel)(T...), void** arguments) {
    call(kernel, arguments, Positions<__integer_pack(int(sizeof...(T)))...>{});
}

}  // namespace emulator

#define EMULATOR_ENTRY(kernel)                               \
    void emulator::describe_kernel() { describe(::kernel); } \
    void emulator::call_kernel(void** emulator_arguments) { call(::kernel, emulator_arguments); }

inline void __syncthreads(int line = __builtin_LINE()) { emulator::meet_block(line); }
inline void __syncwarp(unsigned mask = ~0u) { emulator::meet_warp(emulator::Wait::warp, mask, 0); }
inline int __any_sync(unsigned mask, int yes) { return emulator::vote(emulator::Wait::any, mask, yes) != 0; }
inline unsigned __ballot_sync(unsigned mask, int yes) { return emulator::vote(emulator::Wait::ballot, mask, yes); }

#define EMULATOR_SHUFFLES(T, Bits)                                                                  \
    inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {                      \
        using namespace emulator;                                                                   \
        return shuffle<Bits>(Wait::shuffle, mask, value, first_lane(width) + (source & (width - 1))); \
    }                                                                                               \
    inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {                    \
        using namespace emulator;                                                                   \
        return shuffle<Bits>(Wait::shuffle_xor, mask, value, within(lane() ^ (flip & 31), width));  \
    }                                                                                               \
    inline T __shfl_down_sync(unsigned mask, T value, unsigned step, int width = 32) {              \
        using namespace emulator;                                                                   \
        return shuffle<Bits>(Wait::shuffle_down, mask, value, within(lane() + (step & 31), width)); \
    }
EMULATOR_SHUFFLES(int, unsigned)
EMULATOR_SHUFFLES(unsigned, unsigned)
EMULATOR_SHUFFLES(float, unsigned)
EMULATOR_SHUFFLES(long long, unsigned long long)
EMULATOR_SHUFFLES(unsigned long long, unsigned long long)
EMULATOR_SHUFFLES(double, unsigned long long)

#define EMULATOR_ATOMIC_ADD(T) \
    inline T atomicAdd(T* address, T value) { T old = *address; *address = old + value; return old; }
EMULATOR_ATOMIC_ADD(int)
EMULATOR_ATOMIC_ADD(unsigned)
EMULATOR_ATOMIC_ADD(unsigned long long)

#define EMULATOR_MIN_MAX(Result, A, B)                                  \
    inline Result min(A a, B b) { return (Result)a < (Result)b ? a : b; } \
    inline Result max(A a, B b) { return (Result)a > (Result)b ? a : b; }
EMULATOR_MIN_MAX(int, int, int)
EMULATOR_MIN_MAX(unsigned, unsigned, unsigned)
EMULATOR_MIN_MAX(unsigned, int, unsigned)
EMULATOR_MIN_MAX(unsigned, unsigned, int)
EMULATOR_MIN_MAX(long long, long long, long long)
EMULATOR_MIN_MAX(unsigned long long, unsigned long long, unsigned long long)
inline int abs(int x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }

#define EMULATOR_MATH_IN(T, name, builtin, parameters, arguments) \
    inline T name parameters { return builtin arguments; }
#define EMULATOR_MATH(name, parameters, arguments)                             \
    EMULATOR_MATH_IN(double, name, __builtin_##name, parameters(double), arguments)  \
    EMULATOR_MATH_IN(float, name, __builtin_##name##f, parameters(float), arguments) \
    EMULATOR_MATH_IN(float, name##f, __builtin_##name##f, parameters(float), arguments)
#define EMULATOR_X(T) (T x)
#define EMULATOR_XY(T) (T x, T y)
#define EMULATOR_XYZ(T) (T x, T y, T z)
EMULATOR_MATH(fabs, EMULATOR_X, (x))
EMULATOR_MATH(floor, EMULATOR_X, (x))
EMULATOR_MATH(rint, EMULATOR_X, (x))
EMULATOR_MATH(sqrt, EMULATOR_X, (x))
EMULATOR_MATH(exp, EMULATOR_X, (x))
EMULATOR_MATH(log, EMULATOR_X, (x))
EMULATOR_MATH(log2, EMULATOR_X, (x))
EMULATOR_MATH(fmin, EMULATOR_XY, (x, y))
EMULATOR_MATH(fmax, EMULATOR_XY, (x, y))
EMULATOR_MATH(fma, EMULATOR_XYZ, (x, y, z))
inline float min(float a, float b) { return fmin(a, b); }
inline float max(float a, float b) { return fmax(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline float abs(float x) { return fabs(x); }
inline double abs(double x) { return fabs(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fdividef(float x, float y) { return x / y; }

template <class T> T __ldg(const T* address) { return *address; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << min(shift, 32u) >> 32;
}
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
