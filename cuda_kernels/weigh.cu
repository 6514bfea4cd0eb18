// A weighted sum along one axis, as gputex/core/taps.py defines it, with a thread for each result. KEY is
// float, double or i64. Neighbouring threads read neighbouring elements, and the caches serve the overlap.

#ifndef KEY
#define KEY float
#endif

struct Lines {
    i64 outer, length, inner;  // the array, with the axis in the middle
    i64 outputs, taps, row_step, adding;
};

template <typename Real>
struct Sum {
    Real sum;

    __device__ Sum(Real weight, Real value) : sum(weight * value) {}
    __device__ void add(Real weight, Real value) { sum = fma(weight, value, sum); }
    __device__ Real total() const { return sum; }
};

// A weight is (its upper word + its lower word / 2^24) / 2^30. Three products of 32-bit parts make a term,
// and the fourth, which is left out, is at most half a unit.
template <>
struct Sum<i64> {
    i64 upper = 0, by_lower_weight = 0, by_lower_value = 0;

    __device__ Sum(i64 weight, i64 value) { add(weight, value); }
    __device__ void add(i64 weight, i64 value) {
        const int upper_weight = weight >> 32, upper_value = value >> 30, lower_value = value & 0x3fffffff;
        upper += i64(upper_weight) * upper_value;
        by_lower_weight += i64(int(weight)) * upper_value;
        by_lower_value += i64(upper_weight) * lower_value;
    }
    __device__ i64 total() const { return upper + ((by_lower_weight + (by_lower_value >> 6) + (1 << 23)) >> 24); }
};

extern "C" __global__ void __launch_bounds__(THREADS)
weigh(const KEY* __restrict__ array, const i64* __restrict__ line, const i64* __restrict__ starts,
      const KEY* __restrict__ weights, KEY* __restrict__ out, Lines lines) {
    const i64 index = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (index >= lines.outer * lines.outputs * lines.inner) return;
    const i64 place = index / lines.inner % lines.outputs, plane = index / lines.inner / lines.outputs;
    const KEY* source = array + plane * lines.length * lines.inner + index % lines.inner;
    const KEY* row = weights + place * lines.row_step;
    const i64* places = line + starts[place];
    const auto read = [&](int tap) { return places[tap] < 0 ? KEY(0) : source[places[tap] * lines.inner]; };

    Sum<KEY> sum(row[0], read(0));
    for (int tap = 1; tap < lines.taps; ++tap) sum.add(row[tap], read(tap));
    out[index] = lines.adding ? out[index] + sum.total() : sum.total();
}
