// The counter that sorts a window's values, for recount.cuh. gputex/features/stats/ranks.py says what its
// words mean. A sorting network keeps a warp in step. Invalid pixels are +inf, and end up last.

// Kahan's. Equal terms round alike, which the kurtosis could not bear.
struct Sum {
    Word total = 0, excess = 0;

    __device__ __forceinline__ void operator+=(Word term) {
        const Word before = total;
        term -= excess;
        total += term;
        excess = total - before - term;
    }
};

__device__ __forceinline__ void count(const Window& window, u8* state, Word* words) {
    const VALUE_HISTOGRAM values(state);
    int valid = 0;
    window.visit_all([&](int pixel, TEXEL value) {
        values[pixel] = value;
        valid += value < __int_as_float(0x7f800000);
    });
    const u32* network = reinterpret_cast<const u32*>(window.tables + NETWORK_TABLE);
#pragma unroll 4
    for (int pair = 0; pair < COMPARISONS; ++pair) {
        TEXEL &lower = values[network[pair] & 0xffff], &upper = values[network[pair] >> 16];
        const TEXEL first = lower, second = upper;
        lower = min(first, second);
        upper = max(first, second);
    }

    const int last = valid - 1;
#pragma unroll
    for (int number = 0; number < PERCENTILE_WORDS; ++number) {
        const int twentieths = last * window.tables[PERCENTILE_TABLE + number] / 5, rank = twentieths / 20;
        const Word below = values[rank], above = values[min(rank + 1, last)];
        const Word step = (above - below) * (twentieths % 20);  // without one, a factor of 20 could round `below`
        words[PERCENTILE_WORD + number] = step == 0 ? below : (below * 20 + step) / 20;
    }

    // Values are measured from the median, so that a flat window has no deviation at all.
    const Word median = words[PERCENTILE_WORD + 2], low = values[(last + 9) / 10], high = values[9 * last / 10];
    Word total = 0, from_median = 0, inner_total = 0;
    int inner = 0;
    for (int rank = 0; rank < valid; ++rank) {
        const Word value = values[rank];
        total += value - median;
        from_median += abs(value - median);
        if (value >= low && value <= high) inner_total += value - median, ++inner;
    }
    inner = max(inner, 1);
    const Word mean = total / valid, inner_mean = inner_total / inner;
    Sum squares, cubes, fourths;
    Word from_mean = 0, robust = 0;
    for (int rank = 0; rank < valid; ++rank) {
        const Word value = values[rank], deviation = value - median - mean, square = deviation * deviation;
        squares += square, cubes += square * deviation, fourths += square * square;
        from_mean += abs(deviation);
        if (value >= low && value <= high) robust += abs(value - median - inner_mean);
    }
    words[COUNT_WORD] = valid;
    words[POWER_WORD] = squares.total, words[POWER_WORD + 1] = cubes.total, words[POWER_WORD + 2] = fourths.total;
    words[FROM_MEAN_WORD] = from_mean;
    words[FROM_MEDIAN_WORD] = from_median;
    words[ROBUST_WORD] = robust / inner;
}
