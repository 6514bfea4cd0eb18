// The co-occurrence counter, for slide.cuh. gputex/features/glcm/pairs.py says what its words mean.
// A pair that is invalid or leaves the window goes to bin 0 with a change of 0, so there is no branch.

#ifndef CELL_HISTOGRAM
#define CELL_HISTOGRAM Unused
#endif
#ifndef SUM_HISTOGRAM
#define SUM_HISTOGRAM Unused
#endif
#ifndef DIFFERENCE_HISTOGRAM
#define DIFFERENCE_HISTOGRAM Unused
#endif
#ifndef LEVEL_HISTOGRAM
#define LEVEL_HISTOGRAM Unused
#endif
#ifndef ABOVE_HISTOGRAM
#define ABOVE_HISTOGRAM Unused
#endif

#if CELL_SETS
// In place of a team's bin for each kind of pair. Each pair in the window has one of 128 bits. For each level,
// one set holds the pairs whose lower level it is, and one those whose higher; a kind's pairs lie in both.
struct CellSets {
    uint4 *by_low, *by_high;

    __device__ explicit CellSets(u8* state)
        : by_low(reinterpret_cast<uint4*>(CELL_HISTOGRAM(state).bins)), by_high(by_low + LEVELS + 1) {}

    // Like Bin::change, as if the lanes took their turns.
    __device__ __forceinline__ int change(const Window<u16>& window, const Pixel<u16>& pixel, int low, int high, int by) {
        // A pair's bit follows its first pixel. One that enters may take over that of one that leaves.
        const bool enters = pixel.sign > 0;
        const Step to_first = pixel.inward * enters;
        const int start = u32((enters ? window.end : window.first) + to_first.along + WINDOW_ALONG) % WINDOW_ALONG * LAYER;
        const int bit = start + (pixel.z + to_first.z) * WINDOW_ACROSS + pixel.across + to_first.across;

        uint4 lows = {}, highs = {};
        if (by < 0) lows = by_low[low], highs = by_high[high];
        __syncwarp();  // those that leave have looked
        if (by) {
            atomicAdd(reinterpret_cast<u32*>(by_low + low) + bit / 32, u32(by) << bit % 32);
            atomicAdd(reinterpret_cast<u32*>(by_high + high) + bit / 32, u32(by) << bit % 32);
        }
        __syncwarp();  // those that enter may look
        if (by > 0) lows = by_low[low], highs = by_high[high];

        // Left out: the pair itself, and those of its layer that leave before it or enter after it.
        const int from = enters ? bit : start, to = enters ? start + LAYER : bit + 1;
        const auto others = [&](u32 both, int first) {
            return __popc(both & ~(bits_below(to - first) & ~bits_below(from - first)));
        };
        return others(lows.x & highs.x, 0) + others(lows.y & highs.y, 32) + others(lows.z & highs.z, 64) +
               others(lows.w & highs.w, 96);
    }

    __device__ static u32 bits_below(int bit) { return __funnelshift_lc(~0u, 0, max(bit, 0)); }
};
#endif

struct Counter : KeptWords {
    typedef u16 Texel;

    const u8* tables;
#if CELL_SETS
    CellSets cells;
#else
    CELL_HISTOGRAM cells;
#endif
    SUM_HISTOGRAM sums;
    DIFFERENCE_HISTOGRAM differences;
    LEVEL_HISTOGRAM levels;
    ABOVE_HISTOGRAM above;
    WeightSums<SUM_WORDS> by_sum;
    WeightSums<DIFFERENCE_WORDS> by_difference;
    LogSum cell_logs, sum_logs, difference_logs, level_logs;
    LOG_TYPE repeats = 0;
    int pairs = 0;
    int peaks[2] = {};  // the greatest count of a pair of two levels, and of one level

    __device__ Counter(u8* state, const u8* tables)
        : tables(tables), cells(state), sums(state), differences(state), levels(state), above(state) {}

    // A helper keeps the cells, the differences and the weights; its owner keeps the rest, and has the formulas.
    __device__ static constexpr bool from_helper(int word) {
#ifdef SUM_ENTROPY_WORD
        if (word == SUM_ENTROPY_WORD) return false;
#endif
#ifdef LEVEL_ENTROPY_WORD
        if (word == LEVEL_ENTROPY_WORD) return false;
#endif
        return true;
    }

    template <bool KEPT, typename Kind>
    __device__ __forceinline__ static auto open_if(const Kind& histogram, int bin) {
        if constexpr (KEPT) return histogram.open(bin);
        else return Unused(nullptr);
    }

    template <bool OWNER, bool HELPER>
    __device__ __forceinline__ void count(const Window<Texel>& window, const Pixel<Texel>& pixel) {
        const int own = *pixel.address, partner = pixel.has_partner() ? pixel.address[pixel.inward_distance] : 0;
        const int low = min(own, partner), high = low ? max(own, partner) : 0;
        const int sign = pixel.sign, by = low ? sign : 0;
        const int sum = low + high, difference = high - low + (low != 0), equal = low == high;

#if !CELL_SETS
        auto cell_bin = open_if<HELPER>(cells, (high * (high - 1) >> 1) + low);
#endif
        auto sum_bin = open_if<OWNER>(sums, sum);
        auto difference_bin = open_if<HELPER>(differences, difference);
        auto low_bin = open_if<OWNER>(levels, low), high_bin = open_if<OWNER>(levels, high);
        high_bin.follow(low_bin, by);

#if CELL_SETS
        const int cell_count = cells.change(window, pixel, low, high, by);
#else
        const int cell_count = cell_bin.change(by, sign);
#endif
        if (HELPER) cell_logs.add(tables, cell_count, sign);
        if (OWNER) sum_logs.add(tables, sum_bin.change(by, sign), sign);
        if (HELPER) difference_logs.add(tables, difference_bin.change(by, sign), sign);
        if (OWNER) level_logs.add(tables, low_bin.change(by, sign), sign);
        if (OWNER) level_logs.add(tables, high_bin.change(by, sign), sign);
        pairs += by;
        if (!HELPER) return;
        above.change(2 * cell_count + equal, by, sign);
        repeats += sign * (cell_count << equal);
        by_sum.add(tables + SUM_TABLE, sum, sign);
        by_difference.add(tables + DIFFERENCE_TABLE, difference, sign);
    }

    __device__ __forceinline__ void move(const Window<Texel>& window, bool leaving, bool entering) {
        if (is_helper())
            window.visit_change(leaving, entering, [&](const Pixel<Texel>& pixel) { count<false, true>(window, pixel); });
        else
            window.visit_change(leaving, entering, [&](const Pixel<Texel>& pixel) { count<true, PARTS == 1>(window, pixel); });
        sync_team();
    }

    // A peak moves by no more than the pairs that came and went.
    __device__ __forceinline__ int find_peak(int equal) {
        int& peak = peaks[equal];
        while (above[2 * peak + equal]) ++peak;
        while (peak && !above[2 * (peak - 1) + equal]) --peak;
        return peak << equal;
    }

    __device__ __forceinline__ void keep(const Window<Texel>&, int keeper) {
        const bool keeps = !TEAM || threadIdx.x == keeper;
        by_sum.total(kept + SUM_WORD, keeps);
        by_difference.total(kept + DIFFERENCE_WORD, keeps);
        [[maybe_unused]] const int entries = team_sum(pairs);
#ifdef CELL_ENTROPY_WORD
        put(CELL_ENTROPY_WORD, cell_logs.total(tables, entries), keeps);
#endif
#ifdef SUM_ENTROPY_WORD
        put(SUM_ENTROPY_WORD, sum_logs.total(tables, entries), keeps);
#endif
#ifdef DIFFERENCE_ENTROPY_WORD
        put(DIFFERENCE_ENTROPY_WORD, difference_logs.total(tables, entries), keeps);
#endif
#ifdef LEVEL_ENTROPY_WORD
        put(LEVEL_ENTROPY_WORD, level_logs.total(tables, 2 * entries), keeps);
#endif
#ifdef CELL_REPEATS_WORD
        put(CELL_REPEATS_WORD, team_sum(repeats), keeps);
#endif
#ifdef CELL_PEAK_WORD
        if (PARTS == 1 || is_helper()) put(CELL_PEAK_WORD, max(find_peak(0), find_peak(1)), keeps);
        sync_team();
#endif
    }
};
